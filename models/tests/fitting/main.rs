//! The fitters on made-up timings whose truth is known, and on those of real clusters.

mod exact;
mod limits;
mod made_up;
mod noise;
mod real;
mod summaries;
mod unseen;
