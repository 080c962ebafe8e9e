//! Posts a body until it is acknowledged. Every attempt has the same identity, so the gateway
//! stores the body once.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::ProgressBar;
use serde::Deserialize;
use ureq::{Agent, Error};
use uuid::Uuid;

use crate::format::{Description, Format};
use crate::http::SEQUENCE_HEADER;
use crate::http::client::Credentials;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const OUTDATED_STATE: &str = "the gateway has had later pieces under this --state, so the file is an older \
    copy, or a copy of it is in use elsewhere. Use the newest. To go on with this one, and send those \
    pieces' lines again, put a new UUID as the \"sender\" in its first line";

#[derive(Default, Deserialize)]
pub struct Acknowledgement {
    pub accepted: u64,
    pub filtered: u64,
    pub reasons: BTreeMap<String, u64>,
    pub errors: Vec<LineError>,
    pub hint: Option<String>,
}

#[derive(Deserialize)]
pub struct LineError {
    pub line: u64,
    pub reason: String,
}

pub struct Poster {
    agent: Agent,
    url: hyper::Uri,
    authorization: Option<String>,
    patience: Duration,
    /// The last body was not acknowledged.
    pub failed: bool,
}

impl Poster {
    pub fn new(url: &hyper::Uri, credentials: &Credentials, patience: Duration) -> Result<Self> {
        ensure!(
            matches!(url.scheme_str(), Some("http" | "https")),
            "--url begins with http:// or https://"
        );
        let (agent, authorization) =
            (credentials.agent(Some(REQUEST_TIMEOUT))?, credentials.authorization()?);
        Ok(Self { agent, url: url.clone(), authorization, patience, failed: false })
    }

    /// `sequence` is the piece's identity in a state file. `what` names the lines of `body`.
    pub fn post(
        &mut self,
        body: &[u8],
        sequence: Option<(Uuid, u64)>,
        what: &str,
        bar: &ProgressBar,
    ) -> Result<Acknowledgement> {
        self.failed = true;
        let reply =
            self.exchange(body, &headers(sequence), what, bar)?.ok().context(OUTDATED_STATE)?;
        self.failed = false;
        serde_json::from_str(&reply).context("the answer is not metergate's")
    }

    /// Asks how the stream reads.
    pub fn describe(&self) -> Result<Format> {
        let headers = [("Prefer", "return=description".into())];
        let reply = self.exchange(
            b"",
            &headers,
            "the question of how its stream reads",
            &ProgressBar::hidden(),
        )?;
        let description =
            reply.ok().and_then(|reply| serde_json::from_str::<Description>(&reply).ok());
        let description = description
            .context("the answer is not metergate's, or is that of an older release than this")?;
        description
            .into_format()
            .map_err(|why| anyhow!("the gateway's stream needs a newer `metergate send`: {why}"))
    }

    /// Finds out whether the piece `sequence` was stored, and makes sure that it cannot be stored
    /// later: it posts an empty body in its place, which the gateway refuses if it has the piece.
    pub fn was_stored(&self, sequence: (Uuid, u64), digest: u64) -> Result<bool> {
        let what = "the piece that an earlier run was sending";
        let Err(refusal) =
            self.exchange(b"", &headers(Some(sequence)), what, &ProgressBar::hidden())?
        else {
            return Ok(false);
        };
        ensure!(refusal.contains(&format!("{digest:016x}")), OUTDATED_STATE);
        Ok(true)
    }

    /// Gives the reply, which is an `Err` if the gateway has another body under the same identity.
    fn exchange(
        &self,
        body: &[u8],
        headers: &[(&str, String)],
        what: &str,
        bar: &ProgressBar,
    ) -> Result<Result<String, String>> {
        let is_numbered = headers.iter().any(|(name, _)| *name == SEQUENCE_HEADER);
        let (began, mut failures) = (Instant::now(), 0);
        loop {
            let why = match self.attempt(body, headers) {
                Ok((200, reply)) => return Ok(Ok(reply)),
                Ok((422, reply)) if is_numbered => return Ok(Err(reply)),
                Ok((409, _)) if is_numbered => bail!(OUTDATED_STATE),
                Ok((status @ (408 | 429 | 500..), _)) => format!("it answers {status}"),
                Ok((status, reply)) => bail!(
                    "the gateway answers {status} to {what}: {}",
                    reply.trim().replace(char::is_control, " ")
                ),
                Err(Error::Io(error)) if error.kind() == ErrorKind::InvalidData => {
                    bail!("TLS: {error}; see --ca-file")
                }
                Err(error) => error.to_string(),
            };
            ensure!(began.elapsed() < self.patience, "giving up on the gateway at {what}: {why}");
            if failures == 0 {
                bar.suspend(|| eprintln!("waiting for the gateway: {why}"));
            }
            std::thread::sleep(Duration::from_millis(100 << failures.min(6)));
            failures += 1;
        }
    }

    fn attempt(&self, body: &[u8], headers: &[(&str, String)]) -> Result<(u16, String), Error> {
        let mut request =
            headers.iter().fold(self.agent.post(&self.url), |request, (name, value)| {
                request.header(*name, value)
            });
        if let Some(value) = &self.authorization {
            request = request.header("Authorization", value);
        }
        let mut reply = request.send(body)?;
        Ok((reply.status().as_u16(), reply.body_mut().read_to_string()?))
    }
}

/// The headers of a piece: its identity, and the wish for a whole receipt.
fn headers(sequence: Option<(Uuid, u64)>) -> [(&'static str, String); 2] {
    let identity = match sequence {
        Some((sender, number)) => (SEQUENCE_HEADER, format!("{sender}/{number}")),
        None => ("idempotency-key", Uuid::new_v4().to_string()),
    };
    [identity, ("Prefer", "return=representation".into())]
}
