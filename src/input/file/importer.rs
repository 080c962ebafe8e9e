//! Sends each file in pieces, and sums up what became of its lines.

use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::mapper::{Mapped, Mapper};
use super::post::{self, Poster};
use super::state::SendState;
use super::summary::ImportSummary;
use super::text_file::TextFile;
use crate::config::{Config, Route};
use crate::format::{Context, Records, StreamSettings, url};
use crate::http::client::Credentials;
use crate::layout::Shape;
use crate::sys::clock::now_ms;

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
        if let (Some(state), Some(poster)) = (&mut state, &poster)
            && let Some((sequence, digest)) = state.in_flight()
        {
            state.finish(poster.was_stored(sequence, digest)?)?;
        }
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
        Ok(ImportSummary { failures, ..summary })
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
        let open = || TextFile::open(self.file);
        let (mut input, mut resumed) = match &mut state {
            Some(state) => state
                .resume(self.file, open, self.route.is_some())
                .map(|(input, resumed)| (input, Some(resumed)))?,
            None => (open()?, None),
        };
        if let Some(resumed) = resumed.as_ref().filter(|_| input.offset > 0) {
            self.context.header.clone_from(&resumed.sent.header);
        }
        let mut records = Records::default();
        while let Some(piece) = input.next_piece(state.is_some())? {
            let (offset, lines_before) = (input.offset, input.lines);
            input.advance(&piece);
            let (mut body, mut skipped, mut mapped) = (Cow::from(&piece), 0, Mapped::default());
            if let Some(route) = self.route {
                let (file, dry_run, resumed) = (self.file, self.poster.is_none(), resumed.as_ref());
                let mut mapper = Mapper {
                    route,
                    file,
                    offset,
                    lines_before,
                    resumed,
                    summary: self.summary,
                    dry_run,
                    mapped,
                };
                route.format.read(
                    &piece,
                    &route.format.clock(now_ms()),
                    &mut self.context,
                    &mut records,
                    &mut mapper,
                );
                mapped = mapper.mapped;
                body = std::mem::take(&mut mapped.out).into();
                if !mapped.progressed {
                    continue;
                }
            } else if let Some(header) = &self.context.header {
                (body, skipped) = ([header.as_bytes(), b"\n", &piece].concat().into(), 1);
            }
            let Some(poster) = &mut self.poster else {
                std::io::stdout().write_all(&body)?;
                continue;
            };
            let what = format!(
                "{}, lines {} to {}",
                self.file.display(),
                lines_before + 1,
                input.lines.max(lines_before + 1)
            );
            let (Some(state), Some(resumed)) = (&mut state, &mut resumed) else {
                let receipt = poster.post(&body, None, &what, &input.bar)?;
                self.take(receipt, lines_before, skipped);
                continue;
            };
            resumed.sent.nothing_stored &= body.is_empty();
            let advance =
                state.advance(resumed, offset, &input, &self.context.header, mapped.rejected);
            if body.is_empty() {
                state.note(advance)?;
                continue;
            }
            let receipt =
                poster.post(&body, Some(state.begin(advance, &body)?), &what, &input.bar)?;
            state.finish(true)?;
            self.take(receipt, lines_before, skipped);
            if self.context.header != resumed.sent.header && self.route.is_none() {
                resumed.sent.header.clone_from(&self.context.header);
                state.note(state.advance(
                    resumed,
                    input.offset,
                    &input,
                    &self.context.header,
                    Vec::new(),
                ))?;
            }
        }
        Ok(())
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
