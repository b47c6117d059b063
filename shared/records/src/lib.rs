//! Leases and records for hookonce.
