//! Looking at events and backlogs. Nothing here changes anything.

pub mod copies;
pub mod delivery;
pub mod event;
pub mod find;
pub mod lag;
pub mod lookup;
pub mod page;
pub mod search;
pub mod time_range;
