//! The morning report, on a fleet that has sent three days of quarter hours.

use std::fmt::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Bench;
use super::hdfs::{ALL_CORES, Cluster};
use super::households::scattered_watt_hours;
use super::local::GATEWAY;
use super::servers::{Kind, Server};
use crate::fleet::Format;
use crate::measure::{Figures, MEMORY, figures, ms_since};

const DAYS: [&str; 3] = ["2024-01-01", "2024-01-02", "2024-01-03"];
const METERS_A_POST: u64 = 2000;

/// Of each hundred meters, one is silent on the middle day and two lack a part of it.
fn is_sent(meter: u64, day: usize, slot: u64) -> bool {
    // The days are those of Berlin, and begin four slots before those of UTC.
    let slot = (day as u64 * 96 + slot + 4).wrapping_sub(96);
    match meter % 100 {
        0 => slot >= 96,
        1 | 2 => !(40..50).contains(&slot),
        _ => true,
    }
}

async fn fill(server: &Server, meters: u64) -> Result<()> {
    let (url, mut body) = (server.url(Format::Native), String::new());
    for first in (0..meters).step_by(METERS_A_POST as usize) {
        for (place, day) in DAYS.iter().enumerate() {
            body.clear();
            for slot in 0..96 {
                let (hour, minute) = (slot / 4, slot % 4 * 15);
                let own = first..meters.min(first + METERS_A_POST);
                for meter in own.filter(|&meter| is_sent(meter, place, slot)) {
                    let watt_hours = scattered_watt_hours(meter, slot);
                    writeln!(
                        body,
                        "M{meter:07},{day}T{hour:02}:{minute:02}:00Z,0.{watt_hours:03}"
                    )?;
                }
            }
            url.call("POST", body.as_bytes()).await?;
        }
    }
    server.settle().await
}

async fn run_once(server: &Server, meters: u64) -> Result<Figures> {
    let day = DAYS[1];
    // A frame that is sent again changes no figure, but the report has to be made anew.
    let again = format!("M0000005,{day}T00:00:00Z,0.595");
    server.url(Format::Native).call("POST", again.as_bytes()).await?;
    server.settle().await?;
    rustix::fs::sync();
    let time = async |target: String| {
        let began = Instant::now();
        let body = server.admin.at(&target).call("GET", b"").await?;
        anyhow::Ok((ms_since(began), body))
    };
    let process = server.daemon.process();
    process.forget_peak()?;
    let (first, report) = time(format!("/api/fleet?day={day}")).await?;
    let report: Value = serde_json::from_str(&report)?;
    let counts = ["sources", "incomplete", "silent"].map(|name| report[name].as_u64());
    ensure!(counts == [meters, meters / 50, meters / 100].map(Some), "a wrong report: {report}");
    // Today's frames keep coming while the report is asked for again.
    server.url(Format::Native).call("POST", b"M0000005,2024-01-03T12:00:00Z,1").await?;
    server.settle().await?;
    let (again, _) = time(format!("/api/fleet?day={day}")).await?;
    let (list, rows) = time(format!("/api/fleet/sources?day={day}&format=csv")).await?;
    ensure!(rows.lines().count() as u64 == meters + 1, "the list is not whole");
    let (search, found) = time("/api/catalogue?search=0000777".into()).await?;
    ensure!(found.contains("M0000777"), "the search found nothing");
    Ok(figures([
        ("first ms", first),
        ("again ms", again),
        ("list as CSV ms", list),
        ("search ms", search),
        (MEMORY, process.peak_mib()?),
    ]))
}

pub async fn run(bench: &mut Bench) -> Result<()> {
    let (meters, shared) = (bench.options.meters, "template = '{year}{month}{day}/{bucket}.dat'");
    for (store, setting) in [
        ("Local", ""),
        ("Local, shared files", shared),
        ("HDFS", ""),
        ("HDFS, shared files", shared),
    ] {
        let case = format!("{store}: {} meters", indicatif::HumanCount(meters));
        if !bench.wants(&[&case]) {
            continue;
        }
        let cluster = store.starts_with("HDFS").then(Cluster::start).transpose()?;
        let root = cluster
            .as_ref()
            .map_or(String::new(), |cluster| format!("root = '{}/fleet'", cluster.url));
        let config = format!("timezone = 'Europe/Berlin'\n{root}\n{setting}");
        let (server, mut runs) =
            (Server::start(&Kind::Metergate(config), ALL_CORES).await?, Vec::new());
        fill(&server, meters).await?;
        for _ in 0..bench.options.runs {
            runs.push(run_once(&server, meters).await?);
            eprintln!("{case}: {:.0?}", runs[runs.len() - 1]);
        }
        bench.record(&case, GATEWAY, runs);
    }
    Ok(())
}
