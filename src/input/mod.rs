//! The ways in which lines arrive. Inputs are siblings, and none imports another.

pub mod file;
pub mod http;
pub mod replay;
