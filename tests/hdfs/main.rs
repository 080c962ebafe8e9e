//! The gateway on real Hadoop daemons. `tests/run` installs what these need, and runs them.

mod delivery;
#[path = "../support/mod.rs"]
mod support;
