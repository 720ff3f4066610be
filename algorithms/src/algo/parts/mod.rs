//! What several algorithms share.

pub mod butterfly;
pub mod group;
pub mod spans;
pub mod timetable;
pub mod tree;
