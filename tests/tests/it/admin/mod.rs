//! The admin API, the commands and the dashboard, as a person on call uses them.

mod access;
mod browser;
mod contract;
mod control;
mod copies;
mod dashboard;
mod dead;
mod erase;
mod events;
mod fixture;
mod lag;
mod occurrences;
mod replay;
mod terminal;
