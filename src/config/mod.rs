//! Settings, their defaults and their checks. `config.toml` documents each.

mod routes;
mod settings;

pub use self::routes::Route;
pub use self::settings::{Config, ConfigError, Durability, Listener};
