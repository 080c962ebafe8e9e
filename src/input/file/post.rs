//! Posts a body until it is acknowledged, and notes when that may have stored it twice.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use serde::Deserialize;
use ureq::{Agent, Error, Timeout};

use crate::http::client::Credentials;

#[derive(Default, Deserialize)]
pub struct Acknowledgement {
    pub accepted: u64,
    pub filtered: u64,
    pub reasons: BTreeMap<String, u64>,
    pub errors: Vec<LineError>,
    pub header: Option<String>,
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
    pub doubts: Vec<String>,
    /// Whether the last body went unacknowledged.
    pub failed: bool,
}

impl Poster {
    pub fn new(url: &hyper::Uri, credentials: &Credentials, patience: Duration) -> Result<Self> {
        ensure!(
            matches!(url.scheme_str(), Some("http" | "https")),
            "--url begins with http:// or https://"
        );
        let (agent, authorization) =
            (credentials.agent(Some(Duration::from_secs(120)))?, credentials.authorization()?);
        Ok(Self {
            agent,
            url: url.clone(),
            authorization,
            patience,
            doubts: Vec::new(),
            failed: false,
        })
    }

    fn attempt(&self, body: &[u8]) -> Result<(u16, String), Error> {
        let mut request = self.agent.post(&self.url).header("Prefer", "return=representation");
        if let Some(value) = &self.authorization {
            request = request.header("Authorization", value);
        }
        let mut reply = request.send(body)?;
        Ok((reply.status().as_u16(), reply.body_mut().read_to_string()?))
    }

    /// `what` describes the lines of `body` in messages, as in "a.csv, lines 1 to 500".
    pub fn post(&mut self, body: &[u8], what: &str, bar: &ProgressBar) -> Result<Acknowledgement> {
        let (began, mut failures) = (Instant::now(), 0);
        self.failed = true;
        let doubt = format!("{what}: got no answer, and may be doubled");
        loop {
            let (why, unknown) = match self.attempt(body) {
                Ok((200, reply)) => {
                    self.failed = false;
                    return serde_json::from_str(&reply).context("the answer is not metergate's");
                }
                Ok((status @ (408 | 429 | 503), _)) => (format!("it answers {status}"), false),
                Ok((status @ 500.., _)) => (format!("it answers {status}"), true),
                Ok((status, reply)) => bail!(
                    "the gateway answers {status} to {what}: {}",
                    reply.trim().replace(char::is_control, " ")
                ),
                Err(Error::Io(error)) if error.kind() == ErrorKind::InvalidData => {
                    bail!("TLS: {error}; see --ca-file")
                }
                Err(error) => (error.to_string(), !never_left(&error)),
            };
            if unknown && self.doubts.last() != Some(&doubt) {
                self.doubts.push(doubt.clone());
            }
            ensure!(began.elapsed() < self.patience, "giving up on the gateway at {what}: {why}");
            if failures == 0 {
                bar.suspend(|| eprintln!("waiting for the gateway: {why}"));
            }
            std::thread::sleep(Duration::from_millis(100 << failures.min(6)));
            failures += 1;
        }
    }
}

/// Whether a request failed before any of it was sent.
fn never_left(error: &Error) -> bool {
    use ErrorKind::{AddrNotAvailable, ConnectionRefused, HostUnreachable, NetworkUnreachable};
    match error {
        Error::Io(error) => matches!(
            error.kind(),
            ConnectionRefused | HostUnreachable | NetworkUnreachable | AddrNotAvailable
        ),
        Error::HostNotFound
        | Error::ConnectionFailed
        | Error::Timeout(Timeout::Resolve | Timeout::Connect) => true,
        _ => false,
    }
}
