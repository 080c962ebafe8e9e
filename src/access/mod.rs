//! Who may send and read, and as which sources. No error of this module quotes a secret.

mod doors;
mod sources;
pub mod tls;
mod tokens;
mod watched;

pub use doors::{Door, Doors};
pub use sources::{Grant, Known, Sources};
pub use tokens::{Tokens, first_token};
pub use watched::{Reload, Watched};
