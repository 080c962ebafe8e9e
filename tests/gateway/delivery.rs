//! Exactly once, across stops and crashes.

use rustix::process::Signal;

use crate::journal::{repair, start_with_store_down};
use crate::support::fleet::Load;
use crate::support::http::{self, Connection};
use crate::support::{FRAME, FRAME_PATH, Site, eventually, sleep_ms};

#[test]
fn repeated_kills_under_load_lose_double_and_tear_nothing() {
    for durability in ["buffered", "sync"] {
        let site = Site::new("");
        let start = |shards| {
            site.configure(&format!(
                "flush_interval = '10ms'\ndurability = '{durability}'\nshards = {shards}"
            ));
            site.start()
        };
        let mut gateway = start(1);
        let fleet =
            Load { meters: 2000, most_frames: 200, ..Load::default() }.start(gateway.listen);
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..25 {
            fleet.advance(500);
            sleep_ms(random.u64(..150));
            gateway.kill();
            gateway = start(random.usize(1..9));
            fleet.aim_at(gateway.listen);
        }
        let ledger = fleet.stop();
        gateway.flush();
        ledger.check(site.files());
    }
}

#[test]
fn a_stop_finishes_requests_and_delivers_them() {
    let site = Site::new("flush_interval = '1h'");
    let mut gateway = site.start();
    let request = http::post(FRAME);
    let mut unfinished = Connection::open(gateway.listen).unwrap();
    // Once the first is answered, the second has begun.
    assert_eq!(
        unfinished.ask([&request, &request[..request.len() - 5]].concat()).unwrap().status,
        200
    );
    gateway.signal(Signal::TERM);
    eventually("it stops accepting", 10, || Connection::open(gateway.listen).is_err());
    assert_eq!(gateway.get("/readyz").status, 503);
    let reply = unfinished.ask(&request[request.len() - 5..]).unwrap();
    assert!(reply.status == 200 && reply.head.contains("connection: close"), "{reply:?}");
    assert!(gateway.wait().success());
    assert_eq!(site.read(FRAME_PATH), format!("{FRAME}\r\n").repeat(2));
}

#[test]
fn what_a_stop_cannot_deliver_arrives_after_the_next_start() {
    let site = Site::new("");
    let gateway = start_with_store_down(&site);
    gateway.send(FRAME);
    assert_eq!((gateway.get("/healthz").status, gateway.get("/readyz").status), (200, 200));
    assert!(gateway.stop().contains("pending=1"));
    repair(&site);
    let gateway = site.start();
    eventually("it arrives", 20, || gateway.status()["stored"] == 1);
    assert_eq!(site.read(FRAME_PATH), format!("{FRAME}\r\n"));
}

#[test]
fn idle_restarts_change_no_byte() {
    let site = Site::new("");
    let gateway = site.start();
    gateway.send(format!("{FRAME}\n{FRAME}"));
    gateway.stop();
    for clean in [true, false, true] {
        let gateway = site.start();
        gateway.flush();
        if clean {
            gateway.stop();
        }
        assert_eq!(site.read(FRAME_PATH), format!("{FRAME}\r\n").repeat(2));
    }
}

#[test]
fn pending_frames_go_to_the_root_that_they_were_acknowledged_for() {
    let site = Site::new("flush_interval = '1h'");
    let gateway = site.start();
    gateway.flush();
    gateway.send(FRAME);
    gateway.kill();
    site.configure("root = 'elsewhere'");
    let gateway = site.start();
    gateway.send("b,2013-04-26T00:00:00,1");
    gateway.flush();
    assert_eq!(site.files().into_keys().collect::<Vec<_>>(), [FRAME_PATH]);
    assert_eq!(crate::support::files(&site.path("elsewhere")).len(), 1);
}
