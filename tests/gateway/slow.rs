//! The bounds, at their full size. `tests/run --slow` runs these.

use std::ops::Range;
use std::time::Instant;

use crate::crowding::MEMORY_MIB;
use crate::journal::{repair, start_with_store_down};
use crate::support::http::{self, Connection};
use crate::support::{FRAME, Gateway, Site};

fn line(source: usize) -> String {
    format!("{source},2013-04-26T21:36:52,1\r\n")
}

fn report(gateway: &Gateway, sources: Range<usize>) {
    for first in sources.clone().step_by(1000) {
        gateway.send((first..sources.end.min(first + 1000)).map(line).collect::<String>());
    }
}

#[test]
#[ignore = "slow: tests/run --slow"]
fn a_million_sources_fit_in_memory() {
    let site = Site::new("");
    let gateway = site.start();
    report(&gateway, 0..1_000_000);
    let began = Instant::now();
    let peak = gateway.memory_mib("VmHWM");
    gateway.stop();
    println!("stopped in {:?}", began.elapsed());
    let gateway = site.start();
    gateway.flush();
    let peak = peak.max(gateway.memory_mib("VmHWM"));
    println!("peak: {peak} MiB");
    assert!(peak <= MEMORY_MIB);
    for source in 0..1_000_000 {
        assert_eq!(site.read(&format!("{source}/20130426/raw.dat")), line(source));
    }
}

#[test]
#[ignore = "slow: tests/run --slow"]
fn a_hundred_thousand_sources_drain_with_256_descriptors() {
    let mut site = Site::new("");
    site.prelude = "ulimit -n 256".into();
    let gateway = start_with_store_down(&site);
    report(&gateway, 0..100_000);
    let _crowd: Vec<_> = (0..300).map(|_| Connection::open(gateway.listen).unwrap()).collect();
    repair(&site);
    crate::support::eventually("it drains while it serves", 600, || {
        gateway.send(FRAME);
        gateway.status()["stored"].as_u64() >= Some(100_000)
    });
    gateway.flush();
    for source in 0..100_000 {
        assert_eq!(site.read(&format!("{source}/20130426/raw.dat")), line(source));
    }
}

#[test]
#[ignore = "slow: tests/run --slow"]
fn a_backlog_of_five_gib_drains_within_memory() {
    let site = Site::new("");
    let gateway = start_with_store_down(&site);
    let request = http::post((0..100_000).map(|index| line(index % 20_000)).collect::<String>());
    let mut posts = 0;
    while gateway.status()["journal"]["bytes"].as_u64() < Some(5 << 30) {
        assert_eq!(http::ask(gateway.listen, &request).status, 200);
        posts += 1;
    }
    gateway.kill();
    repair(&site);
    let began = Instant::now();
    let gateway = site.start();
    gateway.send(FRAME);
    println!("acknowledged after {:?}", began.elapsed());
    assert!(gateway.status()["pending"].as_u64() > Some(posts as u64 * 50_000));
    gateway.flush();
    let peak = gateway.memory_mib("VmHWM");
    println!("{} frames drained in {:?}; peak: {peak} MiB", posts * 100_000, began.elapsed());
    assert!(peak <= MEMORY_MIB);
    for source in 0..20_000 {
        assert!(site.read(&format!("{source}/20130426/raw.dat")) == line(source).repeat(posts * 5));
    }
}
