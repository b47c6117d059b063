//! Config, events, stream layout and telemetry for hookonce.
