//! How much time a table loses.
