//! `metergate sql`: prints table definitions.

use std::io::Write;

use anyhow::Result;
use metergate::read::sql::{self, Engine};

use super::flags::ConfigFlags;

#[derive(clap::Args)]
pub struct SqlCommand {
    engine: Engine,
    #[command(flatten)]
    flags: ConfigFlags,
}

impl SqlCommand {
    pub fn run(self) -> Result<()> {
        let script = sql::script(self.engine, &self.flags.load()?.routes()?);
        Ok(std::io::stdout().write_all(script.as_bytes())?)
    }
}
