//! Fleets of millions that report every quarter of an hour. Each case runs once, because making and
//! removing millions of files takes many minutes.

use std::fmt::Write;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::hdfs::{ALL_CORES, Cluster};
use super::households::scattered_watt_hours;
use super::local::GATEWAY;
use super::servers::{Kind, Server};
use crate::fleet::{Fleet, Format, Shape};
use crate::generator::{self, Fate, Ledger, Load};
use crate::measure::{Figures, MEMORY, Measured, figures};

const LOCAL: &str = "1,000,000 meters on local disk";
const ON_HDFS: &str = "10,000,000 meters on HDFS";
const LOCAL_METERS: u64 = 1_000_000;
const HDFS_METERS: u64 = 10_000_000;
const QUARTER_SECONDS: f64 = 900.0;
/// So many meters of each round report at their real pace, and the rest as fast as they can connect.
const PACED_METERS: u64 = 40_000;
const METERS_A_POST: u64 = 50_000;

pub async fn run(bench: &mut Bench) -> Result<()> {
    if bench.wants(&[ON_HDFS]) {
        on_hdfs(bench).await?;
    }
    if bench.wants(&[LOCAL]) {
        on_local_disk(bench).await?;
    }
    Ok(())
}

fn record(bench: &mut Bench, case: &str, step: &str, figures: Figures) {
    eprintln!("{case}, {step}: {figures:.1?}");
    bench.record(&format!("{case}: {step}"), GATEWAY, vec![figures]);
}

/// Times `work` until all is stored, and watches the age of the oldest pending frame meanwhile.
async fn watch(server: &Server, work: impl Future<Output = Result<()>>) -> Result<Figures> {
    let (process, began, mut oldest) = (server.daemon.process(), Instant::now(), 0.0f64);
    let cpu = process.cpu_seconds()?;
    let ages = async {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            oldest = oldest
                .max(server.status().await?["oldest_pending_seconds"].as_f64().context("no age")?);
        }
    };
    tokio::select! {
        done = async { work.await.and(server.settle().await) } => done?,
        failure = ages => return failure,
    }
    let (seconds, cpu) = (began.elapsed().as_secs_f64(), process.cpu_seconds()? - cpu);
    Ok(figures([
        ("s", seconds),
        ("CPU s", cpu),
        ("oldest pending s", oldest),
        (MEMORY, process.peak_mib()?),
    ]))
}

/// Sends a frame of each meter for each of `times`, in batches. A refusal is an error.
async fn report(server: &Server, meters: u64, times: &[String]) -> Result<()> {
    let (url, mut body) = (server.url(Format::Native), String::new());
    for (tick, time) in (0..).zip(times) {
        for first in (0..meters).step_by(METERS_A_POST as usize) {
            body.clear();
            for meter in first..first + METERS_A_POST {
                writeln!(
                    body,
                    "{},{time},0.{:03}",
                    1_000_000 + meter,
                    scattered_watt_hours(meter, tick)
                )?;
            }
            url.call("POST", body.as_bytes()).await?;
        }
    }
    Ok(())
}

/// Each frame comes on a connection of its own, and the template is the default one.
async fn on_local_disk(bench: &mut Bench) -> Result<()> {
    let server = Server::start(&Kind::Metergate(String::new()), ALL_CORES).await?;
    report(&server, LOCAL_METERS, &["2013-04-25T23:45:00".into()]).await?;
    server.settle().await?;
    let (fleet, url) = (
        Rc::new(Fleet::new(LOCAL_METERS, Shape::Even, Format::Native)),
        server.url(Format::Native),
    );
    let mut sent = 0;
    for round in ["after midnight", "the next round"] {
        let real = Some(LOCAL_METERS as f64 / QUARTER_SECONDS);
        for (pace, rate, most_frames) in [
            ("40,000 at the real pace", real, PACED_METERS),
            ("the rest at once", None, LOCAL_METERS - PACED_METERS),
        ] {
            let duration = Duration::from_secs_f64(QUARTER_SECONDS);
            let load = Load {
                sources: LOCAL_METERS,
                reconnect: true,
                rate,
                most_frames,
                duration,
                ..Load::default()
            };
            let send = async {
                let ledger = generator::run(&load, &fleet, &url, sent).await;
                ensure!(
                    ledger.requests(Fate::Acknowledged) == most_frames,
                    "not every frame was acknowledged"
                );
                Ok(())
            };
            record(bench, LOCAL, &format!("{round}, {pace}"), watch(&server, send).await?);
            sent += most_frames;
        }
    }
    server
        .verify(&Measured { fleet, ledger: Ledger::new(sent, 1), figures: Figures::new() })
        .await?;
    eprintln!("{LOCAL}: the audit passed; removing the files");
    bench.results.save(&bench.options.out)
}

/// One gateway takes an hour of one day, and then an hour of the next while it seals the first.
async fn on_hdfs(bench: &mut Bench) -> Result<()> {
    let cluster = Cluster::start()?;
    let config = format!(
        "root = '{}/fleet'\ntemplate = '{{year}}{{month}}{{day}}/{{bucket}}.dat'",
        cluster.url
    );
    let server = Server::start(&Kind::Metergate(config), ALL_CORES).await?;
    let hour = |start: &str| ["00", "15", "30", "45"].map(|minute| format!("{start}:{minute}:00Z"));
    let (late, early) = (hour("2024-01-01T23"), hour("2024-01-02T00"));
    record(
        bench,
        ON_HDFS,
        "an hour at once",
        watch(&server, report(&server, HDFS_METERS, &late)).await?,
    );
    let (seal, began) = (server.admin.at("/api/seal?before=2024-01-02&grace=0s"), Instant::now());
    let sealing =
        async { seal.call("POST", b"").await.map(|reply| (reply, began.elapsed().as_secs_f64())) };
    let (meanwhile, (reply, seconds)) =
        tokio::try_join!(watch(&server, report(&server, HDFS_METERS, &early)), sealing)?;
    record(bench, ON_HDFS, "the next hour at once, during a seal", meanwhile);
    record(
        bench,
        ON_HDFS,
        "that seal",
        figures([("s", seconds), (MEMORY, server.daemon.process().peak_mib()?)]),
    );
    let (sealed, stored) = (
        serde_json::from_str::<serde_json::Value>(&reply)?,
        server.status().await?["stored"].take(),
    );
    ensure!(
        sealed["lines"] == 4 * HDFS_METERS && stored == 8 * HDFS_METERS,
        "{stored} stored; {reply}"
    );
    let frames = server.admin.at("/api/sources/7654321/frames?format=csv").call("GET", b"").await?;
    ensure!(frames.lines().count() == 1 + 8, "one meter has {frames}");
    Ok(())
}
