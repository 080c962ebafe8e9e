//! What the gateway needs from the operating system. It knows nothing of frames.

pub mod clock;
pub mod descriptors;
pub mod disk;
pub mod memory;
pub mod mirrored;
pub mod priority;
pub mod progress_bar;
pub mod setting;
pub mod sorter;
pub mod watchdog;
pub mod yield_budget;
