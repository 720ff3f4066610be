//! One algorithm a file. A broadcast shares its file with the reduction that mirrors it.
//!
//! Costs are for p ranks and n bytes in k segments. A message costs α, sending a byte β and
//! reducing a byte γ. A rank sends one message at a time, and can receive one meanwhile.

pub mod binary;
pub mod bine;
pub mod binomial;
pub mod chain;
pub mod circulant;
pub mod direct;
pub mod direct_scatter;
pub mod double_binary;
pub mod hierarchical;
pub mod hierarchical_direct;
pub mod hierarchical_rabenseifner;
pub mod in_order_binary;
pub mod knomial;
pub mod linear;
pub mod node_leader;
pub mod pipeline;
pub mod rabenseifner;
pub mod recursive_doubling;
pub mod reduce_bcast;
pub mod ring;
pub mod scatter_doubling;
pub mod scatter_ring;
pub mod segmented_ring;
pub mod split_binary;
pub mod swing;
