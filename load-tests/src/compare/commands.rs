//! Each command, and the queries of one source, at a usual size and at ten times that.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use super::Bench;
use super::exports::EXPORTS;
use super::hdfs::{ALL_CORES, Cluster};
use super::households::{History, date, meter_id};
use super::queries::time_query;
use super::servers::{Kind, Server};
use crate::fleet::Format;
use crate::measure::{Figures, MS, ms_since};

const SCALES: [(u64, &str); 2] = [(1, "usual"), (10, "ten times")];
const DAYS: u64 = 3;
const REJECTS_A_METER: u64 = 20;
const EXPORTED_METERS: u64 = 2000;

/// The runs of each case, each with the figures of both sizes.
#[derive(Default)]
struct Timings(IndexMap<String, Vec<Figures>>);

impl Timings {
    fn add(&mut self, case: &str, run: usize, figure: String, value: f64) {
        let runs = self.0.entry(case.into()).or_default();
        runs.resize(runs.len().max(run + 1), Figures::new());
        runs[run].insert(figure, value);
    }

    fn record(self, bench: &mut Bench, store: &str) {
        self.0.into_iter().for_each(|(case, runs)| bench.record(&case, store, runs));
    }
}

/// Times commands on one gateway, for one run at one size.
struct Stopwatch<'a> {
    server: &'a Server,
    timings: &'a mut Timings,
    run: usize,
    size: &'a str,
}

impl Stopwatch<'_> {
    /// The memory is that of the command or of the gateway, whichever took more.
    fn time(&mut self, case: &str, args: &[&str]) -> Result<String> {
        let gateway = self.server.daemon.process();
        gateway.forget_peak()?;
        let began = Instant::now();
        let (printed, mib) = self.server.command(args)?;
        self.timings.add(case, self.run, format!("{}, ms", self.size), ms_since(began));
        self.timings.add(
            case,
            self.run,
            format!("{}, MiB", self.size),
            gateway.peak_mib()?.max(mib),
        );
        Ok(printed)
    }

    /// Times `line`, whose output must contain `expected`.
    fn check(&mut self, case: &str, line: &str, expected: &str) -> Result<()> {
        let printed = self.time(case, &line.split(' ').collect::<Vec<_>>())?;
        ensure!(printed.replace(',', "").contains(expected), "{line}: {printed:.1000}");
        Ok(())
    }
}

pub async fn run(bench: &mut Bench) -> Result<()> {
    for (store, meters) in [("local", 1000), ("HDFS", 100)] {
        if !bench.wants(&[store]) {
            continue;
        }
        let cluster = (store == "HDFS").then(Cluster::start).transpose()?;
        let gateway = async |name: String| match &cluster {
            Some(cluster) => cluster.gateway(&name).await,
            None => Server::start(&Kind::Metergate(String::new()), ALL_CORES).await,
        };
        let mut timings = Timings::default();
        for (scale, size) in SCALES {
            query_years(&gateway(format!("years{scale}")).await?, scale, size, &mut timings)
                .await?;
            for run in 0..bench.options.runs.into() {
                let server = gateway(format!("fleet{scale}-{run}")).await?;
                let mut watch = Stopwatch { server: &server, timings: &mut timings, run, size };
                fleet_commands(&mut watch, meters * scale).await?;
                if cluster.is_none() {
                    stuck_commands(&mut watch, 100_000 * scale).await?;
                    send_exports(&mut timings, run, size, EXPORTED_METERS * scale).await?;
                }
            }
        }
        timings.record(bench, store);
    }
    Ok(())
}

async fn query_years(server: &Server, years: u64, size: &str, timings: &mut Timings) -> Result<()> {
    let history = History { meters: 1, days: 0..365 * years, readings_a_day: 48 };
    history.send(server).await?;
    for (case, target, lines) in [
        ("A meter's days", "days?", history.days.end),
        ("A meter's readings", "readings?", history.readings()),
    ] {
        let runs = time_query(server, &meter_id(0), target, lines as usize).await?;
        for (run, figures) in runs.iter().enumerate() {
            timings.add(case, run, format!("{size}, ms"), figures[MS]);
        }
    }
    Ok(())
}

async fn fleet_commands(watch: &mut Stopwatch<'_>, meters: u64) -> Result<()> {
    let history = History { meters, days: 0..DAYS, readings_a_day: 48 };
    let (rejects, mut body) = (meters * REJECTS_A_METER, String::new());
    for line in 0..rejects {
        writeln!(body, "{},never,{line}", meter_id(line % meters))?;
    }
    watch.server.url(Format::Native).call("POST", body.as_bytes()).await?;
    history.send(watch.server).await?;
    let (meter, day, end) = (meter_id(meters - 1), date(1), date(DAYS));
    let (rejects, files) = (rejects.to_string(), format!("{} text files", meters * DAYS));
    for (case, line, expected) in [
        ("sources", "sources mac".into(), &meter),
        ("sources --rebuild", "sources --rebuild".into(), &"rebuilt".into()),
        ("fleet", format!("fleet --day {day}"), &format!("{meters} complete")),
        ("fleet --load", format!("fleet --day {day} --load"), &format!("{day}T23:30")),
        ("sql", "sql spark".into(), &"readings".into()),
        ("rejects list", "rejects list".into(), &rejects),
        ("rejects replay", "rejects replay".into(), &rejects),
        ("rejects dismiss", "rejects dismiss --all".into(), &rejects),
        ("seal", format!("seal --before {end} --grace 0s"), &files),
        ("check --deep", "check --deep".into(), &format!("{DAYS} days sealed")),
        ("unseal", "unseal".into(), &files),
        ("erase", format!("erase {meter} --yes"), &format!("{} lines", DAYS * 48)),
        ("expire", "expire --keep-for 1day --yes".into(), &format!("{DAYS} days")),
    ] {
        watch.check(case, &line, expected)?;
    }
    Ok(())
}

async fn stuck_commands(watch: &mut Stopwatch<'_>, lines: u64) -> Result<()> {
    let (server, path) = (watch.server, "stuck/20130426/raw.dat");
    std::fs::create_dir_all(server.local_root().join(path))?;
    let body = "stuck,2013-04-26T21:36:52,99.9\n".repeat(lines as usize / 10);
    for _ in 0..10 {
        server.url(Format::Native).call("POST", body.as_bytes()).await?;
    }
    let began = Instant::now();
    while server.status().await?["stuck"][0]["pending"] != lines {
        ensure!(began.elapsed() < Duration::from_secs(60), "the lines were not parked");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    watch.check("journal inspect", "journal inspect", path)?;
    watch.check("stuck export", &format!("stuck export {path}"), "99.9")?;
    let redirect = format!("stuck redirect {path} --to stuck/20130426/raw.rescued.dat");
    watch.check("stuck redirect", &redirect, &lines.to_string())
}

async fn send_exports(timings: &mut Timings, run: usize, size: &str, meters: u64) -> Result<()> {
    let shared = Kind::Metergate("template = '{year}{month}{day}/{bucket}.dat'".into());
    let server = Server::start(&shared, ALL_CORES).await?;
    let url = format!("http://{}/raw-data", server.url(Format::Native).address);
    let mut watch = Stopwatch { server: &server, timings, run, size };
    for (sent, export) in (1..).zip(EXPORTS) {
        std::fs::write(server.daemon.dir.path().join("export"), (export.write)(meters)?)?;
        let args: Vec<_> =
            ["send", "--url", &url, "export"].into_iter().chain(export.flags.split(' ')).collect();
        watch.time(&format!("send, {}", export.name), &args)?;
        server.settle().await?;
        ensure!(server.status().await?["stored"] == sent * meters * 48, "{}", export.name);
    }
    Ok(())
}
