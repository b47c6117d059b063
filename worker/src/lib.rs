//! Runs the business logic for each stored webhook once.
