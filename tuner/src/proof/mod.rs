//! The proof module.
