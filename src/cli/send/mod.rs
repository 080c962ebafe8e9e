//! `metergate send`
//!
//! Without mapping flags, lines go to the URL as they are, and its stream reads them. With them,
//! they are read here, by the same code, and go as native frames.

mod input;
mod post;
mod state;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use metergate::config::{Config, Route, values};
use metergate::format::{Context, Kind, Records, Sink, StreamSettings, parameter};
use metergate::frame::Reason;
use metergate::frame::time::now_ms;

use self::input::Input;
use self::post::Poster;
use self::state::State;
use super::client::Credentials;

const DRY_RUN_FRAMES: u64 = 10;

#[derive(clap::Args)]
pub struct Command {
    /// Plain or gzip; - or none is standard input
    files: Vec<PathBuf>,
    /// The gateway, with the stream's path: http://127.0.0.1:8081/raw-data
    #[arg(long, required_unless_present = "dry_run")]
    url: Option<hyper::Uri>,
    /// Remember here how far each file got, and send only what is new
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Send nothing; show the first frames as they would be stored, and their paths
    #[arg(long)]
    dry_run: bool,
    /// The gateway's config, for its streams and its rules on times
    #[arg(long, env = "METERGATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Give up on a gateway that has been down or full for this long
    #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = values::parse_duration)]
    patience: Duration,
    #[command(flatten)]
    credentials: Credentials,
    #[command(flatten)]
    mapping: StreamSettings,
}

#[derive(Default)]
struct Summary {
    frames: u64,
    filtered: u64,
    rejects: BTreeMap<String, u64>,
    /// The file, line and reason of the first few.
    examples: Vec<String>,
}

impl Summary {
    fn rejected(&self) -> u64 {
        self.rejects.values().sum()
    }

    fn note(&mut self, file: &Path, line: u64, reason: &str) {
        if self.examples.len() < 5 {
            self.examples.push(format!("{}, line {line}: {reason}", file.display()));
        }
    }
}

/// Reads a piece of a file here.
struct Mapper<'a> {
    route: &'a Route,
    file: &'a Path,
    lines_before: u64,
    summary: &'a mut Summary,
    dry_run: bool,
    out: Vec<u8>,
}

impl Sink for Mapper<'_> {
    fn unit(
        &mut self,
        line: u64,
        _: &[u8],
        _: &Context,
        outcome: Result<&Records, Reason>,
    ) -> bool {
        match outcome {
            Ok(records) if records.device().is_none() => self.summary.filtered += 1,
            Ok(records) if self.dry_run => {
                for record in records.iter() {
                    self.summary.frames += 1;
                    if self.summary.frames <= DRY_RUN_FRAMES {
                        let mut path = Vec::new();
                        self.route.template.write(record.source, record.time, &mut path);
                        self.out.extend(
                            [&path, &b"  "[..], record.line.trim_ascii_end(), b"\n"].concat(),
                        );
                    }
                }
            }
            Ok(records) => {
                records.iter().for_each(|record| self.out.extend_from_slice(record.line))
            }
            Err(reason) => {
                *self.summary.rejects.entry(reason.message().into()).or_default() += 1;
                self.summary.note(self.file, self.lines_before + line, reason.message());
            }
        }
        true
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        let (route, context) = self.route()?;
        let url = self.url.as_ref().filter(|_| !self.dry_run);
        let mut poster =
            url.map(|url| Poster::new(url, &self.credentials, self.patience)).transpose()?;
        let channel = format!(
            "{} {:?}",
            self.url.as_ref().map_or("", |url| url.path()),
            self.mapping.source.as_ref().or(context.source.as_ref())
        );
        let host = self.url.as_ref().map_or(String::new(), |url| {
            format!("{}:{}", url.host().unwrap_or(""), url.port_u16().unwrap_or(80))
        });
        let manner = format!("{host} with the values {:?}", self.mapping.values);
        let mut state = self
            .state
            .as_deref()
            .map(|path| State::open(path, channel, manner, self.dry_run))
            .transpose()?;
        let mut summary = Summary::default();
        let files = if self.files.is_empty() { vec!["-".into()] } else { self.files.clone() };
        let mut failures = Vec::new();
        for file in &files {
            let job = Job {
                file,
                route: route.as_ref(),
                context: context.clone(),
                poster: poster.as_mut(),
                summary: &mut summary,
            };
            // One file that cannot be read must not hold up the others at every run.
            failures.extend(
                job.run(state.as_mut()).err().map(|error| format!("{}: {error:#}", file.display())),
            );
            if poster.as_ref().is_some_and(|poster| poster.failed) {
                break;
            }
        }
        let (verb, rejected) =
            (if self.dry_run { "would send" } else { "sent" }, summary.rejected());
        println!(
            "{verb} {} frames; {rejected} lines rejected, {} left out as headers or by filters",
            summary.frames, summary.filtered
        );
        super::rejects::table("Rejects by reason", summary.rejects, true)?;
        summary.examples.iter().for_each(|example| eprintln!("{example}"));
        poster.iter().flat_map(|poster| &poster.doubts).for_each(|doubt| eprintln!("{doubt}"));
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        ensure!(summary.frames > 0 || rejected == 0, "no line could be read");
        Ok(())
    }

    /// How lines are read here, if they are; and what the URL says about them.
    fn route(&self) -> Result<(Option<Route>, Context)> {
        let (path, query) = self
            .url
            .as_ref()
            .map_or(("/raw-data", ""), |url| (url.path(), url.query().unwrap_or("")));
        let given =
            |name| Some(String::from_utf8_lossy(&parameter(query.as_bytes(), name)?).into_owned());
        let mut context =
            Context { source: given("source"), precision: given("precision"), header: None };
        let mapped = self.mapping != StreamSettings::default();
        if !mapped && !self.dry_run {
            return Ok((None, context));
        }
        let config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        if mapped {
            let needs_stream =
                self.mapping.kind().shape() != Kind::Native.shape() || self.mapping.flag.is_some();
            ensure!(
                self.dry_run || !needs_stream,
                "flags, events and logs are no native frames: give the gateway a [[stream]] for them, and send to its path with no mapping flags"
            );
            return Ok((
                Some(Route::new(&config, &self.mapping).map_err(anyhow::Error::msg)?),
                context,
            ));
        }
        let Some(route) = config.routes()?.into_iter().find(|route| route.matches(path).is_some())
        else {
            bail!("a dry run needs to know the stream at {path}: pass the gateway's --config");
        };
        let in_path = route
            .matches(path)
            .flatten()
            .map(|id| percent_encoding::percent_decode_str(id).decode_utf8_lossy().into());
        context.source = in_path.or(context.source);
        Ok((Some(route), context))
    }
}

struct Job<'a> {
    file: &'a Path,
    route: Option<&'a Route>,
    context: Context,
    /// `None` in a dry run.
    poster: Option<&'a mut Poster>,
    summary: &'a mut Summary,
}

impl Job<'_> {
    fn run(mut self, mut state: Option<&mut State>) -> Result<()> {
        let mut input = match &mut state {
            Some(state) => state.resume(self.file, &mut self.context.header)?,
            None => Input::open(self.file)?,
        };
        let mut records = Records::default();
        while let Some(piece) = input.next_piece(state.is_some())? {
            let (lines_before, last_line) = (input.lines, input.lines + input::count_lines(&piece));
            let header_before = self.context.header.clone();
            let mut body = piece.clone();
            let mut skipped = 0;
            if let Some(route) = self.route {
                let (dry_run, rejected) = (self.poster.is_none(), self.summary.rejected());
                let mut mapper = Mapper {
                    route,
                    file: self.file,
                    lines_before,
                    summary: self.summary,
                    dry_run,
                    out: Vec::new(),
                };
                route.format.read(&piece, now_ms(), &mut self.context, &mut records, &mut mapper);
                body = mapper.out;
                // These lines are nowhere but in the file, so they must not count as sent.
                let wrong_flags = !dry_run && body.is_empty() && self.summary.rejected() > rejected;
                if let Some(state) = state
                    .as_mut()
                    .filter(|_| wrong_flags && (input.offset == 0 || input.peek().is_empty()))
                {
                    state.save(&input, &header_before, None)?;
                    bail!(
                        "no line from line {} on could be read; they wait for the next run",
                        lines_before + 1
                    );
                }
            } else if let Some(header) = &self.context.header {
                (body, skipped) = ([header.as_bytes(), b"\n", &piece].concat(), 1);
            }
            if let Some(state) = &mut state {
                state.save(&input, &header_before, Some(last_line))?;
            }
            match &mut self.poster {
                None => std::io::stdout().write_all(&body)?,
                Some(poster) => {
                    let what = format!(
                        "{}, lines {} to {}",
                        self.file.display(),
                        lines_before + 1,
                        last_line.max(lines_before + 1)
                    );
                    let receipt = poster.post(&body, &what, &input.bar);
                    let receipt = receipt.inspect_err(|_| {
                        // Nothing is in doubt but what the poster has said.
                        state
                            .iter_mut()
                            .for_each(|state| _ = state.save(&input, &header_before, None));
                    })?;
                    self.take(receipt, lines_before, skipped);
                }
            }
            input.advance(&piece);
        }
        state.map_or(Ok(()), |state| state.save(&input, &self.context.header, None))
    }

    /// `skipped` lines were put before the piece.
    fn take(&mut self, receipt: post::Receipt, lines_before: u64, skipped: u64) {
        self.summary.frames += receipt.accepted;
        self.summary.filtered += receipt.filtered.saturating_sub(skipped);
        for (reason, count) in receipt.reasons {
            *self.summary.rejects.entry(reason).or_default() += count;
        }
        if self.route.is_none() {
            receipt.errors.iter().for_each(|error| {
                self.summary.note(self.file, lines_before + error.line - skipped, &error.reason)
            });
            self.context.header = receipt.header;
        }
    }
}
