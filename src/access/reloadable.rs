//! A value that is read from files at start-up, and again on SIGHUP.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use tracing::{error, info};

use crate::config::ConfigError;

pub struct Reloadable<T> {
    setting: String,
    read: Box<dyn Fn() -> Result<T, String> + Send + Sync>,
    current: ArcSwap<T>,
}

pub trait Reload: Send + Sync {
    /// Returns whether the reload succeeded. If it failed, the old value stays and the cause is
    /// logged.
    fn reload(&self) -> bool;
}

impl<T> Reloadable<T> {
    pub fn new(
        setting: &str,
        read: impl Fn() -> Result<T, String> + Send + Sync + 'static,
    ) -> Result<Arc<Self>, ConfigError> {
        let value = read().map_err(|why| ConfigError(format!("{setting}: {why}")))?;
        Ok(Arc::new(Self {
            setting: setting.into(),
            read: Box::new(read),
            current: ArcSwap::from_pointee(value),
        }))
    }

    /// Takes no lock, and writes nothing that another thread reads.
    pub fn get(&self) -> Guard<Arc<T>> {
        self.current.load()
    }
}

impl<T: Send + Sync> Reload for Reloadable<T> {
    fn reload(&self) -> bool {
        let setting = &self.setting;
        match (self.read)().map(|value| self.current.store(value.into())) {
            Ok(()) => info!(setting, "reloaded {setting}"),
            Err(why) => {
                error!(setting, "keeping the old {setting}: {why}");
                return false;
            }
        }
        true
    }
}
