//! `metergate read`

use std::io::{BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};
use metergate::read::source::{OutputFormat, QueryError, StreamReader};

use super::flags::ConfigFlags;

#[derive(clap::Args)]
pub struct ReadCommand {
    /// The source's id
    source: String,
    /// A date or time, inclusive
    #[arg(long)]
    from: Option<String>,
    /// A date or time, exclusive
    #[arg(long)]
    to: Option<String>,
    /// Give a row for each day in place of the records
    #[arg(long)]
    days: bool,
    /// Count events or log lines by this field on each day
    #[arg(long, value_name = "FIELD")]
    by: Option<String>,
    #[arg(long, default_value = "raw", value_name = "NAME")]
    stream: String,
    #[arg(long, default_value = "csv")]
    format: OutputFormat,
    #[command(flatten)]
    flags: ConfigFlags,
}

impl ReadCommand {
    pub fn run(self) -> Result<()> {
        let config = self.flags.load()?;
        let route = config.routes()?.into_iter().find(|route| route.name == self.stream);
        let route = route
            .with_context(|| format!("--stream: the config has none called {}", self.stream))?;
        let store = config.open_store(&route.root);
        let reader =
            StreamReader { route: &route, store: &*store, memory_bytes: 2 << 30, deadline: None };
        let query = reader.query(&self.source, self.from.as_deref(), self.to.as_deref())?;
        let out = &mut BufWriter::new(std::io::stdout().lock());
        let written = match self.days || self.by.is_some() {
            true => query.write_days(self.by.as_deref(), self.format, out),
            false => query.write_records(self.format, out),
        };
        match written.and_then(|()| Ok(out.flush()?)) {
            Err(QueryError::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome.with_context(|| format!("root {}", route.root)),
        }
    }
}
