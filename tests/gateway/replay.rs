//! `metergate rejects`

use std::fs;

use crate::access::{TOKEN, bearer, site_with_tokens};
use crate::streams::post;
use crate::support::http::{ask, request};
use crate::support::{Gateway, Site, sleep_ms};

#[test]
fn a_replay_uses_todays_config_and_yesterdays_credentials() {
    let site = site_with_tokens("", &format!("{TOKEN} a"));
    let gateway = site.start();
    ask(
        gateway.listen,
        request(
            "POST /raw-data",
            &bearer(TOKEN),
            "a,26/04/2013 10:00,1\nb,26/04/2013 10:00,2\ntitle",
        ),
    );
    gateway.stop();
    let list = site.run(&["rejects", "list"]);
    assert!(
        ["3 rejected lines", "2  date_order in raw", "3  127.0.0.1"]
            .iter()
            .all(|part| list.contains(part)),
        "{list}"
    );

    site.configure("date_order = 'dmy'");
    let report = site.run(&["rejects", "replay"]);
    assert!(
        report.contains("replayed 1 lines") && report.contains("1  the sender's credentials"),
        "{report}"
    );
    let gateway = site.start();
    let report = site.run(&["rejects", "replay", "--admin-listen", &gateway.admin.to_string()]);
    assert!(report.contains("replayed 0 lines as 0 frames; 1 were replayed before"), "{report}");
    assert_eq!(
        [site.read("a/20130426/raw.dat"), site.read("b/20130426/raw.dat")],
        ["a,2013-04-26T10:00:00,1\r\n", ""]
    );
    assert!(site.run(&["rejects", "list"]).contains("2 rejected lines; 1 more"));
}

#[test]
fn rows_keep_their_header_and_id_for_a_mapping_that_is_put_right() {
    let stream = |column| {
        format!(
            "[[stream]]\nname = 's'\npath = '/s/{{source}}'\ntime = 'when'\nvalues = '{column}'"
        )
    };
    let site = Site::new(&stream("kw"));
    let gateway = site.start();
    assert_eq!(
        post(&gateway, "/s/m", "Export\nkWh;when\n1,5;2013-04-26 10:00").json()["rejected"],
        3
    );
    gateway.stop();
    site.configure(&stream("kWh"));
    site.run(&["rejects", "replay"]);
    assert_eq!(site.read("m/20130426/raw.dat"), "m,2013-04-26T10:00:00,1.5\r\n");
}

#[test]
fn killing_a_replay_stores_nothing_twice() {
    let site = Site::new("sources_file = 'known'");
    fs::write(site.path("known"), "nobody").unwrap();
    let gateway = site.start();
    let line = |value: usize| format!("{},2013-04-26T10:00:00,{value}\r\n", value % 2);
    for part in 0..10 {
        gateway.post((part * 10_000..(part + 1) * 10_000).map(line).collect::<String>());
    }
    gateway.stop();
    let mut random = fastrand::Rng::with_seed(6);
    // First half of each record's lines, then the rest.
    for known in ["0", "0\n1"] {
        fs::write(site.path("known"), known).unwrap();
        for _ in 0..8 {
            let replay = Gateway::spawn(site.command(&["rejects", "replay"]));
            sleep_ms(random.u64(..150));
            replay.kill();
        }
        site.run(&["rejects", "replay"]);
    }
    for source in 0..2 {
        let want: String = (source..100_000).step_by(2).map(line).collect();
        assert!(site.read(&format!("{source}/20130426/raw.dat")) == want);
    }
}

#[test]
fn a_tokens_long_list_of_sources_is_stored_once_and_still_limits_a_replay() {
    let sources: String = (0..20_000).map(|number| format!(" meter{number}")).collect();
    let site = site_with_tokens("", &format!("{TOKEN}{sources}"));
    let gateway = site.start();
    for id in ["meter7", "stranger"].repeat(50) {
        ask(
            gateway.listen,
            request("POST /raw-data", &bearer(TOKEN), format!("{id},26/04/2013 10:00,1")),
        );
    }
    gateway.stop();
    let stored: usize = site.files().values().map(String::len).sum();
    assert!(stored < 2 * sources.len(), "{stored} bytes");
    site.configure("date_order = 'dmy'");
    let report = site.run(&["rejects", "replay"]);
    assert!(
        report.contains("replayed 50 lines") && report.contains("50  the sender's credentials"),
        "{report}"
    );
}

#[test]
fn frames_that_were_ahead_of_a_slow_clock_are_replayed_when_asked() {
    let site = Site::new("max_ahead = '0s'");
    let gateway = site.start();
    let now = metergate::sys::clock::now_ms() / 1000;
    assert_eq!(
        gateway.post(format!("soon,{},1\nnever,{},1", now + 3, now + 9000)).json()["rejected"],
        2
    );
    gateway.stop();
    sleep_ms(3000);
    let report = site.run(&["rejects", "replay"]);
    assert!(
        report.contains("replayed 0 lines") && report.contains("1 of those were ahead"),
        "{report}"
    );
    assert!(site.run(&["rejects", "replay", "--slow-clock"]).contains("replayed 1 lines"));
    assert!(site.files().keys().any(|path| path.starts_with("soon/")));
}

#[test]
fn a_root_that_is_down_does_not_hold_up_the_replay_of_another() {
    let site = Site::new("");
    site.start().post("a,26/04/2013 10:00,1");
    site.configure(
        "date_order = 'dmy'\n[[stream]]\nname = 'dead'\nroot = 'hdfs://127.0.0.1:1/raw'",
    );
    let report = site.fail(&["rejects", "replay"]);
    assert!(
        report.contains("replayed 1 lines") && report.contains("root hdfs://127.0.0.1:1/raw"),
        "{report}"
    );
}
