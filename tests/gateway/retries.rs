//! `Idempotency-Key`

use std::net::SocketAddr;

use crate::access::{TOKEN, bearer, site_with_tokens};
use crate::journal::{repair, start_with_store_down};
use crate::support::http::{Connection, Reply, ask, gzip, request};
use crate::support::{FRAME, FRAME_PATH, Site, rejects, sleep_ms};

fn keyed(path: &str, key: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    request(&format!("POST {path}"), &format!("Idempotency-Key: {key}\r\n{headers}"), body)
}

fn post(address: SocketAddr, key: &str, body: impl AsRef<[u8]>) -> Reply {
    ask(address, keyed("/raw-data", key, "", body))
}

#[test]
fn a_repeat_gets_the_first_reply_and_stores_nothing_whatever_happened_between() {
    for durability in ["buffered", "sync"] {
        let site = Site::new(&format!("durability = '{durability}'"));
        let body = format!("{FRAME}\nb,26/04/2013 10:00,1");
        let gateway = start_with_store_down(&site);
        let first = post(gateway.listen, "k", &body).json();
        assert_eq!((&first["accepted"], &first["errors"][0]["line"]), (&1.into(), &2.into()));
        gateway.kill();

        // The key is in the log, then in the files beside the checkpoint, then in an unused log.
        repair(&site);
        for config in ["", "date_order = 'dmy'", "root = 'other'"] {
            site.configure(&format!("durability = '{durability}'\n{config}"));
            let gateway = site.start();
            assert_eq!(post(gateway.listen, "\"k\"", gzip(&body)).json(), first);
            assert_eq!(post(gateway.listen, "k", FRAME).status, 422);
            gateway.flush();
            let status = gateway.status();
            assert_eq!((&status["accepted"], &status["repeated_requests"]), (&0.into(), &1.into()));
        }
        assert_eq!(site.read(FRAME_PATH), format!("{FRAME}\r\n"));
        assert_eq!(rejects(&site.files()).len(), 1);
    }
}

#[test]
fn a_key_belongs_to_its_stream_and_credential() {
    let other = "another-token-of-some-length";
    let site = site_with_tokens("[[stream]]\nname = 's'", &format!("{TOKEN}\n{other}"));
    let gateway = site.start();
    for (path, token) in [("/raw-data", TOKEN), ("/s", TOKEN), ("/s", other)].repeat(2) {
        assert_eq!(ask(gateway.listen, keyed(path, "k", &bearer(token), FRAME)).status, 200);
    }
    for key in ["", "\"\"", &"k".repeat(256)] {
        assert_eq!(ask(gateway.listen, keyed("/s", key, &bearer(TOKEN), FRAME)).status, 400);
    }
    gateway.flush();
    assert_eq!(site.read(FRAME_PATH), format!("{FRAME}\r\n").repeat(3));
}

#[test]
fn repeats_that_race_each_other_and_kills_are_stored_once() {
    // One record, several records, and a bulk body.
    let body = |key: usize| {
        format!("m,2013-04-26T00:00:00,{key}\r\n").repeat([1, 2000, 1, 1, 60_000][key % 5])
    };
    for durability in ["buffered", "sync"] {
        let site = Site::new(&format!(
            "durability = '{durability}'\ningest_threads = 4\nflush_interval = '20ms'"
        ));
        let (mut gateway, mut random) = (site.start(), fastrand::Rng::with_seed(11));
        for key in 0..30 {
            let request = keyed("/raw-data", &key.to_string(), "", body(key));
            for killed in [true, false].into_iter().filter(|&killed| !killed || key % 3 == 0) {
                let (address, request) = (gateway.listen, &request);
                gateway = std::thread::scope(|scope| {
                    let racers = [(); 6]
                        .map(|()| scope.spawn(move || Connection::open(address)?.ask(request)));
                    if killed {
                        sleep_ms(random.u64(..15));
                        gateway.kill();
                        return site.start();
                    }
                    racers
                        .into_iter()
                        .for_each(|racer| assert_eq!(racer.join().unwrap().unwrap().status, 200));
                    gateway
                });
            }
        }
        gateway.flush();
        assert!(site.read("m/20130426/raw.dat") == (0..30).map(body).collect::<String>());
    }
}

#[test]
fn a_refused_request_leaves_no_key_and_a_repeat_needs_no_room() {
    let site = Site::new("journal_limit = '64 KiB'");
    let gateway = start_with_store_down(&site);
    let body = format!("{FRAME}\r\n").repeat(1000);
    let statuses = ["a", "b", "a"].map(|key| post(gateway.listen, key, &body).status);
    assert_eq!(statuses, [200, 503, 200]);
    repair(&site);
    gateway.flush();
    assert_eq!(post(gateway.listen, "b", &body).status, 200);
    gateway.flush();
    assert!(site.read(FRAME_PATH) == body.repeat(2));
}
