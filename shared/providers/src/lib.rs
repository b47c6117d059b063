//! Verifies, identifies and signs webhooks for hookonce.
