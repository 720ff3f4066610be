//! Cost models: what a schedule of messages should take.
