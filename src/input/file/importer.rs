//! Sends each file in pieces, and sums up what became of its lines.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::post::{self, Poster};
use super::state::SendState;
use super::text_file::{TextFile, count_lines};
use crate::config::{Config, Route};
use crate::format::{Context, Records, Sink, StreamSettings, url};
use crate::frame::Reason;
use crate::http::client::Credentials;
use crate::layout::Shape;
use crate::sys::clock::now_ms;

const DRY_RUN_FRAMES: u64 = 10;

pub struct ImportOptions {
    /// `-` is standard input.
    pub files: Vec<PathBuf>,
    pub url: Option<hyper::Uri>,
    pub state: Option<PathBuf>,
    pub dry_run: bool,
    /// The gateway's config file.
    pub config: Option<PathBuf>,
    pub patience: Duration,
    pub credentials: Credentials,
    pub mapping: StreamSettings,
}

#[derive(Default)]
pub struct ImportSummary {
    pub frames: u64,
    pub filtered: u64,
    pub rejects: BTreeMap<String, u64>,
    /// The file, line and reason of the first few rejects.
    pub examples: Vec<String>,
    /// The pieces that may have been stored twice.
    pub doubts: Vec<String>,
    /// Why some files were not sent to their end.
    pub failures: Vec<String>,
}

impl ImportSummary {
    pub fn rejected(&self) -> u64 {
        self.rejects.values().sum()
    }

    fn note(&mut self, file: &Path, line: u64, reason: &str) {
        if self.examples.len() < 5 {
            self.examples.push(format!("{}, line {line}: {reason}", file.display()));
        }
    }
}

/// Collects the frames of a piece that `send` parses itself, for mapping flags or a dry run.
struct Mapper<'a> {
    route: &'a Route,
    file: &'a Path,
    lines_before: u64,
    summary: &'a mut ImportSummary,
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

impl ImportOptions {
    pub fn run(self) -> Result<ImportSummary> {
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
            .map(|path| SendState::open(path, channel, manner, self.dry_run))
            .transpose()?;
        let mut summary = ImportSummary::default();
        let files = if self.files.is_empty() { vec!["-".into()] } else { self.files.clone() };
        let mut failures = Vec::new();
        for file in &files {
            let job = FileImport {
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
        Ok(ImportSummary {
            doubts: poster.map(|poster| poster.doubts).unwrap_or_default(),
            failures,
            ..summary
        })
    }

    /// Returns the route with which `send` parses lines itself, or `None` if the gateway parses
    /// them, and the context that the URL gives.
    fn route(&self) -> Result<(Option<Route>, Context)> {
        let path = self.url.as_ref().map_or("/raw-data", |url| url.path());
        let context =
            |id_in_path| url::context(id_in_path, self.url.as_ref().and_then(|url| url.query()));
        let mapped = self.mapping != StreamSettings::default();
        if !mapped && !self.dry_run {
            return Ok((None, context(None)));
        }
        let config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        if mapped {
            let needs_stream =
                self.mapping.kind().shape() != Shape::Frames || self.mapping.flag.is_some();
            ensure!(
                self.dry_run || !needs_stream,
                "flags, events and logs are no native frames: give the gateway a [[stream]] for them, and send to its path with no mapping flags"
            );
            return Ok((
                Some(Route::new(&config, &self.mapping).map_err(anyhow::Error::msg)?),
                context(None),
            ));
        }
        let Some(route) = config.routes()?.into_iter().find(|route| route.matches(path).is_some())
        else {
            bail!("a dry run needs to know the stream at {path}: pass the gateway's --config");
        };
        let context = context(route.matches(path).flatten());
        Ok((Some(route), context))
    }
}

struct FileImport<'a> {
    file: &'a Path,
    route: Option<&'a Route>,
    context: Context,
    /// `None` in a dry run.
    poster: Option<&'a mut Poster>,
    summary: &'a mut ImportSummary,
}

impl FileImport<'_> {
    fn run(mut self, mut state: Option<&mut SendState>) -> Result<()> {
        let mut input = match &mut state {
            Some(state) => state.resume(self.file, &mut self.context.header)?,
            None => TextFile::open(self.file)?,
        };
        let mut records = Records::default();
        while let Some(piece) = input.next_piece(state.is_some())? {
            let (lines_before, last_line) = (input.lines, input.lines + count_lines(&piece));
            let header_before = self.context.header.clone();
            let (mut body, mut skipped) = (std::borrow::Cow::from(&piece), 0);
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
                body = mapper.out.into();
                // Lines that are rejected here never reach the gateway's reject files, so they must
                // not count as sent.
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
                (body, skipped) = ([header.as_bytes(), b"\n", &piece].concat().into(), 1);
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
                        // The poster has already noted any piece that may be doubled, so the state
                        // file need not mark this one as in doubt.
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

    /// Adds `receipt` to the summary. `skipped` counts the header lines sent before the piece.
    fn take(&mut self, receipt: post::Acknowledgement, lines_before: u64, skipped: u64) {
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
