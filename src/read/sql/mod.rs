//! Table definitions for engines that read the stored files. Each table is a view over whole lines
//! and their paths, which is the one way that suits every template.

mod columns;
mod engine;
mod paths;
mod views;

pub use self::engine::Engine;
pub use self::views::script;
