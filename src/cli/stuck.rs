//! `metergate stuck`

use std::io::{BufWriter, Write};

use anyhow::Result;
use metergate::app::maintenance;
use metergate::delivery::Remedy;
use metergate::http::client::AdminOptions;
use metergate::layout::Root;

use super::flags::ConfigFlags;

#[derive(clap::Args)]
pub struct StuckFile {
    /// The file's path under its root, as `status` and `journal inspect` name it
    path: String,
    /// The root, if that path is stuck under several
    #[arg(long, value_name = "ROOT")]
    under: Option<Root>,
    #[command(flatten)]
    admin: AdminOptions,
    #[command(flatten)]
    flags: ConfigFlags,
}

#[derive(clap::Subcommand)]
pub enum StuckCommand {
    /// Print the lines that wait for a stuck file; they go on waiting
    Export(StuckFile),
    /// Deliver the lines that wait for a stuck file to another file under the same root
    Redirect {
        #[command(flatten)]
        file: StuckFile,
        /// The other file's path under the root
        #[arg(long, value_name = "PATH")]
        to: String,
    },
    /// Delete the lines that wait for a stuck file
    Drop {
        #[command(flatten)]
        file: StuckFile,
        /// Only if exactly so many wait, so that none is lost that came after an export
        #[arg(long, value_name = "N", required_unless_present = "yes")]
        lines: Option<u64>,
        /// However many wait
        #[arg(long)]
        yes: bool,
    },
}

impl StuckCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Export(StuckFile { path, under, flags, .. }) => {
                let (out, root) = (
                    &mut BufWriter::new(std::io::stdout().lock()),
                    under.map(|root| root.to_string()),
                );
                let lines = maintenance::export_stuck(&flags.load()?, &path, root.as_deref(), out)?;
                out.flush()?;
                eprintln!("exported {lines} lines");
            }
            Self::Redirect { file, to } => println!(
                "redirected {} lines to {to}",
                file.apply(Remedy::Redirect(to.as_str().into()))?
            ),
            Self::Drop { file, lines, .. } => {
                println!("dropped {} lines", file.apply(Remedy::Drop(lines))?)
            }
        }
        Ok(())
    }
}

impl StuckFile {
    /// Applies `remedy` here, or in the running gateway if there is one. Gives the number of lines.
    fn apply(self, remedy: Remedy) -> Result<u64> {
        let (config, root) = (self.flags.load()?, self.under.map(|root| root.to_string()));
        let (call, name, value) = match &remedy {
            Remedy::Redirect(to) => ("redirect", "to", to.to_string()),
            Remedy::Drop(lines) => {
                ("drop", "lines", lines.map_or(String::new(), |lines| lines.to_string()))
            }
        };
        if let Some(lines) = maintenance::remedy(&config, &self.path, root.as_deref(), remedy)? {
            return Ok(lines);
        }
        let pairs = [("path", self.path), ("root", root.unwrap_or_default()), (name, value)];
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let reply = self
            .admin
            .connect(&config, None)?
            .call("POST", &format!("/api/stuck/{call}?{query}"))?;
        Ok(serde_json::from_value(
            serde_json::from_str::<serde_json::Value>(&reply)?["lines"].take(),
        )?)
    }
}
