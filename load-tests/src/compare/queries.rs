//! One source's year against DuckDB on the same files, and what queries cost the meters.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Bench;
use super::local::GATEWAY;
use super::servers::{Kind, Server};
use crate::fleet::Format;
use crate::generator::Load;
use crate::measure::{Figures, P99, figures, measure};

pub const YEAR_OF_DAYS: &str = "A year of half hours, by day";
pub const YEAR_OF_FRAMES: &str = "A year of half hours, every frame";
pub const DUCKDB: &str = "DuckDB";
pub const MS: &str = "ms";

const DUCKDB_PACKAGE: &str = "duckdb==1.4.1";
const REPEATS: usize = 15;
/// Times a statement in a process that is already running, and prints the milliseconds of each run.
const TIMER: &str = "import duckdb, sys, timeit
print(*(t * 1000 for t in timeit.repeat(lambda: duckdb.execute(sys.argv[1]).fetchall(), number=1, repeat=int(sys.argv[2]))))";

fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

async fn time(server: &Server, target: &str, lines: usize) -> Result<Vec<Figures>> {
    let mut runs = Vec::new();
    for _ in 0..REPEATS {
        let began = Instant::now();
        let csv = server
            .admin
            .at(&format!("/api/sources/year/{target}format=csv"))
            .call("GET", b"")
            .await?;
        runs.push(figures([(MS, began.elapsed().as_secs_f64() * 1000.0)]));
        ensure!(csv.lines().count() == lines + 1, "{target} gave {} lines", csv.lines().count());
    }
    Ok(runs)
}

pub async fn run(bench: &mut Bench) -> Result<()> {
    let venv = std::env::current_exe()?.with_file_name("duckdb-venv");
    output(Command::new("python3").args(["-m", "venv"]).arg(&venv))?;
    output(Command::new(venv.join("bin/pip")).args(["install", "-q", DUCKDB_PACKAGE]))?;

    let server = Server::start(&Kind::Metergate(String::new()), "0,1").await?;
    let url = server.url(Format::Native);
    let frame = |slot: u64| {
        format!("year,{},{}.{:03}\n", 1_356_998_400 + slot * 1800, slot % 3, slot * 7919 % 1000)
    };
    url.call("POST", (0..365 * 48).map(frame).collect::<String>().as_bytes()).await?;
    server.settle().await?;
    let files = format!(
        "read_csv('{}/year/*/raw*.dat', auto_detect = false, columns = {{id: 'TEXT', time: 'TIMESTAMP', value: 'DECIMAL(18, 7)'}})",
        server.local_root().display()
    );
    let by_day = "time::DATE, count(*), sum(value), min(value), max(value), avg(value), min(time), max(time)";
    for (case, target, lines, sql) in [
        (YEAR_OF_DAYS, "days?", 365, format!("SELECT {by_day} FROM {files} GROUP BY 1 ORDER BY 1")),
        (
            YEAR_OF_FRAMES,
            "frames?",
            365 * 48,
            format!("COPY (FROM {files} ORDER BY time) TO '/dev/null' (USE_TMP_FILE false)"),
        ),
    ] {
        bench.record(case, GATEWAY, time(&server, target, lines).await?);
        let times = output(Command::new(venv.join("bin/python")).args([
            "-c",
            TIMER,
            &sql,
            &REPEATS.to_string(),
        ]))?;
        let runs = times.split_whitespace().map(|ms| Ok(figures([(MS, ms.parse()?)])));
        bench.record(case, DUCKDB, runs.collect::<Result<_>>()?);
    }

    let day = "frames?from=2013-06-01&to=2013-06-02&";
    bench.record("One day, of the only source", GATEWAY, time(&server, day, 48).await?);
    let load = Load { rate: Some(10_000.0), ..bench.load() };
    for (case, querying) in [
        ("10,000 frames/s, alone", false),
        ("10,000 frames/s, beside a year's query in a loop", true),
    ] {
        let (mut runs, year) = (Vec::new(), server.admin.at("/api/sources/year/days"));
        for _ in 0..bench.options.runs {
            let queries = async {
                loop {
                    match querying {
                        true => drop(year.call("GET", b"").await?),
                        false => tokio::time::sleep(Duration::from_secs(60)).await,
                    }
                }
            };
            let measured = tokio::select! {
                measured = measure(&load, &url, None, async || server.settle().await) => measured?,
                failure = queries => return failure,
            };
            runs.push(figures(["p50 ms", P99].map(|name| (name, measured.figures[name]))));
        }
        bench.record(case, GATEWAY, runs);
    }
    bench.record("One day, among 10,000 sources", GATEWAY, time(&server, day, 48).await?);
    Ok(())
}
