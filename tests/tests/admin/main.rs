//! The admin API, the commands and the dashboard, as a person on call uses them.
#![allow(clippy::unwrap_used, reason = "a test's helpers should fail it on the spot")]

mod access;
mod browser;
mod contract;
mod control;
mod copies;
mod dashboard;
mod dead;
mod erase;
mod events;
mod lag;
mod occurrences;
mod office;
mod replay;
mod terminal;
