//! What several algorithms share.

pub mod butterfly;
pub mod group;
pub mod rounds;
pub mod spans;
pub mod tree;
pub mod window;
