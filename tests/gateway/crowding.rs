//! No sender can crowd out the rest, or take the gateway past its memory.

use std::io::Read;

use crate::support::fleet::Load;
use crate::support::http::{self, Connection, gzip};
use crate::support::{FRAME, FRAME_PATH, Gateway, Site, eventually, rejects};

pub const MEMORY_MIB: u64 = 256;

/// Runs `abuse` while meters report, and checks that each of their frames was answered and stored.
fn among_meters(site: &Site, abuse: impl FnOnce(&Gateway)) {
    let gateway = site.start();
    let fleet = Load::default().start(gateway.listen);
    fleet.advance(100);
    abuse(&gateway);
    fleet.advance(100);
    let ledger = fleet.stop();
    gateway.flush();
    assert_eq!((ledger.refused(), ledger.unanswered()), (0, 0));
    ledger.check_own(&mut site.files());
    let peak = gateway.memory_mib("VmHWM");
    assert!(peak <= MEMORY_MIB, "{peak} MiB");
    println!("peak: {peak} MiB");
}

#[test]
fn slow_senders_are_timed_out() {
    let site = Site::new("request_timeout = '1s'");
    among_meters(&site, |gateway| {
        let request = http::post(FRAME);
        let begin = |sent: usize| {
            let mut connection = Connection::open(gateway.listen).unwrap();
            connection.send(&request[..sent]).unwrap();
            connection
        };
        let [silent, in_head, mut in_body] = [0, 20, request.len() - 2].map(begin);
        assert_eq!(in_body.reply().unwrap().status, 408);
        for mut connection in [silent, in_head] {
            assert_eq!(connection.0.read(&mut [0]).unwrap(), 0);
        }
    });
    assert_eq!(site.read(FRAME_PATH), "");
}

#[test]
#[ignore = "needs a hard limit of 12,000 descriptors: tests/run"]
fn ten_thousand_idle_and_stalled_connections_fit() {
    metergate::sys::descriptors::raise_limit();
    let site = Site::new("");
    among_meters(&site, |gateway| {
        let stalled = http::post(vec![b'x'; 60_000]);
        let open = |index: usize| {
            let mut connection = Connection::open(gateway.listen).unwrap();
            assert_eq!(connection.ask(http::post(FRAME)).unwrap().status, 200);
            connection.send(&stalled[..[0, 50_000][index % 2]]).unwrap();
            connection
        };
        let crowd: Vec<_> = (0..10_000).map(open).collect();
        gateway.send(format!("{FRAME}\n").repeat(2000));
        drop(crowd);
    });
    assert_eq!(site.read(FRAME_PATH).lines().count(), 12_000);
}

#[test]
fn at_the_limit_of_descriptors_idle_connections_make_way() {
    let mut site = Site::new("");
    site.prelude = "ulimit -n 256".into();
    among_meters(&site, |gateway| {
        let crowd: Vec<_> = (0..300).map(|_| Connection::open(gateway.listen).unwrap()).collect();
        gateway.send(FRAME);
        gateway.flush();
        drop(crowd);
    });
}

#[test]
fn many_large_bodies_at_once_are_kept_or_clearly_refused() {
    let site = Site::new("");
    let lines = (15 << 20) / 32;
    let line = |index| format!("{:07},2013-04-26T21:36:52,1.5\n", index % 500);
    let request = http::post((0..lines).map(line).collect::<String>());
    let mut statuses = Vec::new();
    among_meters(&site, |gateway| {
        let address = gateway.listen;
        statuses = std::thread::scope(|scope| {
            let senders: Vec<_> =
                (0..24).map(|_| scope.spawn(|| http::ask(address, &request).status)).collect();
            senders.into_iter().map(|sender| sender.join().unwrap()).collect()
        });
    });
    let kept = statuses.iter().filter(|&&status| status == 200).count();
    assert!(kept > 0 && statuses.iter().all(|status| [200, 503].contains(status)), "{statuses:?}");
    assert_eq!(site.read("0000499/20130426/raw.dat").lines().count(), kept * (lines / 500));
}

#[test]
fn a_gzip_bomb_is_refused() {
    let bomb = gzip(vec![b'\n'; 4 << 20]).repeat(500);
    among_meters(&Site::new(""), |gateway| assert_eq!(gateway.post(&bomb).status, 413));
}

#[test]
fn millions_of_bad_lines_are_all_kept_in_few_records() {
    let site = Site::new("");
    among_meters(&site, |gateway| {
        let reply = gateway.post("x\n".repeat(8_000_000) + FRAME).json();
        assert_eq!((&reply["accepted"], &reply["rejected"]), (&1.into(), &8_000_000.into()));
        assert_eq!(gateway.post(vec![1; 16 << 20]).json()["rejected"], 1);
        eventually("they are stored", 60, || gateway.status()["stored_rejects"] == 8_000_001);
        assert!(gateway.log().lines().count() < 5);
    });
    let rejects = rejects(&site.files());
    let kept = rejects.iter().filter_map(|reject| reject["original"].as_str());
    assert_eq!(kept.map(|text| text.lines().count()).sum::<usize>(), 8_000_000);
    assert!(rejects.len() < 1100);
}
