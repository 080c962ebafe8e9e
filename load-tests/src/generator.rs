//! Sends a fleet's frames, flat out or on a schedule, and remembers the fate of every request.
//!
//! Latency counts from when a request was due, so a server that stalls is charged for the requests
//! that it kept from being sent.

use std::cell::RefCell;
use std::io::Write;
use std::rc::Rc;
use std::time::{Duration, Instant};

use clap::Args;
use flate2::Compression;
use flate2::write::GzEncoder;
use hdrhistogram::Histogram;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, LocalSet};

use crate::client::{Connection, Url};
use crate::fleet::{Fleet, Format, Shape};

/// How long replies may take after the last request was sent.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Args, Clone)]
pub struct Load {
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..9_000_000))]
    pub sources: u64,
    /// Frames in each POST
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    pub frames: u64,
    #[arg(long, default_value_t = 64)]
    pub connections: usize,
    /// Open a new connection for each POST
    #[arg(long)]
    pub reconnect: bool,
    /// Frames a second [default: flat out]
    #[arg(long, conflicts_with = "burst")]
    pub rate: Option<f64>,
    /// Let all sources report at the same moment, this often
    #[arg(long, value_parser = humantime::parse_duration)]
    pub burst: Option<Duration>,
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    pub duration: Duration,
    /// Stop earlier, after this many frames
    #[arg(long, default_value_t = 40_000_000)]
    pub most_frames: u64,
    #[arg(long, value_enum, default_value = "even")]
    pub shape: Shape,
    #[arg(long, value_enum, default_value = "native")]
    pub format: Format,
    #[arg(long)]
    pub gzip: bool,
    /// Sent as a Bearer token
    #[arg(long)]
    pub token: Option<String>,
}

impl Default for Load {
    fn default() -> Self {
        let command = Self::augment_args(clap::Command::new(""));
        clap::FromArgMatches::from_arg_matches(&command.get_matches_from([""])).expect("defaults")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    UnderWay,
    Acknowledged,
    Refused,
    /// It was sent and got no reply, so it may be stored or not.
    Unanswered,
    /// No connection could be made.
    Unsent,
}

/// What was sent. The first `warm` frames were sent beforehand; request `n` holds the `n`th
/// `frames_per_request` after them.
pub struct Ledger {
    pub warm: u64,
    pub frames_per_request: u64,
    pub fates: Vec<Fate>,
    /// For each request, how many of the first requests had all ended when it was sent.
    pub ended_before: Vec<u32>,
    ended: usize,
    pub latency_us: Histogram<u64>,
}

impl Ledger {
    pub fn new(warm: u64, frames_per_request: u64) -> Self {
        let latency_us = Histogram::new(3).expect("a valid precision");
        Self {
            warm,
            frames_per_request,
            fates: Vec::new(),
            ended_before: Vec::new(),
            ended: 0,
            latency_us,
        }
    }

    pub fn begin(&mut self) -> usize {
        self.fates.push(Fate::UnderWay);
        self.ended_before.push(self.ended as u32);
        self.fates.len() - 1
    }

    pub fn end(&mut self, request: usize, fate: Fate) {
        self.fates[request] = fate;
        while self.fates.get(self.ended).is_some_and(|&fate| fate != Fate::UnderWay) {
            self.ended += 1;
        }
    }

    pub fn requests(&self, fate: Fate) -> u64 {
        self.fates.iter().filter(|&&found| found == fate).count() as u64
    }

    pub fn acknowledged_frames(&self) -> u64 {
        self.requests(Fate::Acknowledged) * self.frames_per_request
    }
}

struct Run {
    load: Load,
    fleet: Rc<Fleet>,
    url: Url,
    head: String,
    began: Instant,
    ledger: RefCell<Ledger>,
    /// One for each request that is due.
    due: Semaphore,
}

/// Lets every source report once, so that files and series exist. Gives the number of frames.
pub async fn warm_up(load: &Load, fleet: &Rc<Fleet>, url: &Url) -> anyhow::Result<u64> {
    let (most_frames, duration) = (fleet.frames_per_tick(), Duration::from_secs(3600));
    let load = Load {
        frames: load.frames.max(100),
        connections: 1,
        rate: None,
        burst: None,
        most_frames,
        duration,
        ..load.clone()
    };
    let ledger = run(&load, fleet, url, 0).await;
    anyhow::ensure!(
        ledger.requests(Fate::Acknowledged) == ledger.fates.len() as u64,
        "the warm-up was not acknowledged"
    );
    Ok(ledger.acknowledged_frames())
}

pub async fn run(load: &Load, fleet: &Rc<Fleet>, url: &Url, warm: u64) -> Ledger {
    let headers =
        [(load.reconnect, "Connection: close\r\n"), (load.gzip, "Content-Encoding: gzip\r\n")];
    let mut headers: String =
        headers.iter().filter(|(wanted, _)| *wanted).map(|(_, line)| *line).collect();
    headers.extend(load.token.iter().map(|token| format!("Authorization: Bearer {token}\r\n")));
    let run = Rc::new(Run {
        load: load.clone(),
        fleet: fleet.clone(),
        url: url.clone(),
        head: url.head("POST", &headers),
        began: Instant::now(),
        ledger: RefCell::new(Ledger::new(warm, load.frames)),
        due: Semaphore::new(0),
    });
    let local = LocalSet::new();
    let mut senders = JoinSet::new();
    for _ in 0..load.connections {
        senders.spawn_local_on(run.clone().send(), &local);
    }
    local.spawn_local(run.clone().pace());
    local.spawn_local(run.clone().show_progress());
    let _ = tokio::time::timeout(load.duration + GRACE, local.run_until(senders.join_all())).await;
    run.ledger.replace(Ledger::new(0, 0))
}

impl Run {
    /// When a request is due, if there is a schedule.
    fn due_after(&self, request: u64) -> Option<Duration> {
        let frames = request * self.load.frames;
        let burst =
            self.load.burst.map(|period| period * (frames / self.fleet.frames_per_tick()) as u32);
        burst.or(self.load.rate.map(|rate| Duration::from_secs_f64(frames as f64 / rate)))
    }

    fn is_past_the_end(&self, request: u64, time: Duration) -> bool {
        time >= self.load.duration || request * self.load.frames >= self.load.most_frames
    }

    async fn pace(self: Rc<Self>) {
        for request in 0.. {
            let Some(due) = self.due_after(request) else { return };
            if self.is_past_the_end(request, due) {
                return self.due.add_permits(self.load.connections);
            }
            while let Some(wait) = due.checked_sub(self.began.elapsed()) {
                // A timer is up to a millisecond late, which would show as latency.
                match wait.checked_sub(Duration::from_millis(2)) {
                    Some(coarse) => tokio::time::sleep(coarse).await,
                    None => tokio::task::yield_now().await,
                }
            }
            self.due.add_permits(1);
        }
    }

    async fn show_progress(self: Rc<Self>) {
        let style =
            ProgressStyle::with_template("{spinner} {elapsed}  {human_pos} frames sent, {per_sec}");
        let bar = ProgressBar::no_length().with_style(style.expect("a valid template"));
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            bar.set_position(self.ledger.borrow().fates.len() as u64 * self.load.frames);
        }
    }

    async fn send(self: Rc<Self>) {
        let (mut connection, mut body, mut request) = (None, Vec::new(), Vec::new());
        loop {
            if self.due_after(0).is_some() {
                self.due.acquire().await.expect("never closed").forget();
            }
            let next = self.ledger.borrow().fates.len() as u64;
            let due = self.due_after(next).unwrap_or_else(|| self.began.elapsed());
            if self.is_past_the_end(next, due) {
                return;
            }
            let index = self.ledger.borrow_mut().begin();
            self.build(next, &mut body, &mut request);
            let fate = self.exchange(&mut connection, &request, due).await;
            self.ledger.borrow_mut().end(index, fate);
            if fate == Fate::Unsent {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    }

    fn build(&self, index: u64, body: &mut Vec<u8>, request: &mut Vec<u8>) {
        let first = self.ledger.borrow().warm + index * self.load.frames;
        body.clear();
        self.fleet.write(first..first + self.load.frames, body);
        if self.load.gzip {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            *body =
                encoder.write_all(body).and_then(|()| encoder.finish()).expect("writing to memory");
        }
        request.clear();
        write!(request, "{}{}\r\n\r\n", self.head, body.len()).expect("writing to memory");
        request.extend_from_slice(body);
    }

    async fn exchange(&self, kept: &mut Option<Connection>, request: &[u8], due: Duration) -> Fate {
        let mut connection = match kept.take() {
            Some(connection) => connection,
            None => match Connection::open(&self.url).await {
                Ok(connection) => connection,
                Err(_) => return Fate::Unsent,
            },
        };
        let Ok(answer) = connection.ask(request).await else { return Fate::Unanswered };
        let latency = self.began.elapsed().saturating_sub(due).as_micros() as u64;
        self.ledger.borrow_mut().latency_us.record(latency).expect("it resizes itself");
        match answer.closes || self.load.reconnect {
            true => connection.finish().await,
            false => *kept = Some(connection),
        }
        if (200..300).contains(&answer.status) { Fate::Acknowledged } else { Fate::Refused }
    }
}
