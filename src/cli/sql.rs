//! `metergate sql`: prints table definitions.

use std::io::Write;

use anyhow::Result;
use metergate::sql::{self, Engine};

use super::Settings;

#[derive(clap::Args)]
pub struct Command {
    engine: Engine,
    #[command(flatten)]
    settings: Settings,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let script = sql::script(self.engine, &self.settings.load()?.routes()?);
        Ok(std::io::stdout().write_all(script.as_bytes())?)
    }
}
