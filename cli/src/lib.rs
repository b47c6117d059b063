//! Self-hosted webhook gateway that never loses an event and runs each once.
