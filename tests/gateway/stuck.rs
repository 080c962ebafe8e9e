//! A file that cannot be written: what it may not hold up, and `metergate stuck`.

use std::fs;

use crate::copies::{PATH, frames};
use crate::streams::post;
use crate::support::http::{Connection, request};
use crate::support::{Gateway, Site, eventually};

/// A gateway on which the values 1 and 2 are stuck.
fn start_stuck(site: &Site) -> Gateway {
    fs::create_dir_all(site.path("data/raw").join(PATH)).unwrap();
    let gateway = site.start();
    gateway.send(frames("1 2"));
    eventually("the file is stuck", 30, || gateway.status()["stuck_files"] == 1);
    gateway
}

#[test]
fn its_lines_can_be_exported_redirected_or_dropped_with_or_without_a_gateway() {
    for (running, redirect) in [(true, true), (true, false), (false, true), (false, false)] {
        let site = Site::new("flush_interval = '20ms'");
        let gateway = start_stuck(&site);
        let admin = gateway.admin.to_string();
        let gateway = Some(gateway).filter(|_| running);
        let command = |words: &[&'static str]| {
            [&["stuck"], words, &[PATH, "--admin-listen", &admin]].concat()
        };
        assert_eq!(site.run(&command(&["export"])), frames("1 2"));
        assert!(site.fail(&command(&["drop", "--lines", "1"])).contains("it has 2 lines waiting"));
        assert!(
            site.fail(&command(&["redirect", "--to", "../x"])).contains("expected another path")
        );
        let remedy: &[_] = if redirect {
            &["redirect", "--to", "a/rescued.dat"]
        } else {
            &["drop", "--lines", "2"]
        };
        assert!(site.run(&command(remedy)).contains(" 2 lines"));
        assert!(site.fail(&command(&["drop", "--yes"])).contains("is not stuck"));

        let gateway = gateway.unwrap_or_else(|| site.start());
        gateway.flush();
        let status = gateway.status();
        assert_eq!((&status["pending"], &status["journal"]["bytes"]), (&0.into(), &0.into()));
        assert_eq!(status["dropped"], if running && !redirect { 2 } else { 0 });
        assert_eq!(
            site.read("a/rescued.dat"),
            if redirect { frames("1 2") } else { String::new() }
        );
    }
}

#[test]
fn it_does_not_hold_up_a_replay() {
    let site = Site::new("flush_interval = '20ms'");
    let gateway = start_stuck(&site);
    gateway.post("a,26/04/2013 00:00,3\nb,26/04/2013 00:00,4");
    gateway.kill();
    site.configure("date_order = 'dmy'");
    for report in ["replayed 2 lines", "replayed 0 lines"] {
        assert!(site.run(&["rejects", "replay"]).contains(report));
    }
    assert_eq!(site.read("b/20130426/raw.dat"), "b,2013-04-26T00:00:00,4\r\n");
    assert_eq!(site.run(&["stuck", "export", PATH]), frames("1 2 3"));
}

#[test]
fn calls_that_wait_for_it_do_not_hold_up_health_checks() {
    let site = Site::new("flush_interval = '20ms'");
    let gateway = start_stuck(&site);
    let open = |number| {
        let mut connection = Connection::open(gateway.admin).unwrap();
        connection
            .send(if number % 3 == 0 {
                b"GET /".into()
            } else {
                request("POST /api/flush", "", "")
            })
            .unwrap();
        connection
    };
    let _waiting: Vec<_> = (0..90).map(open).collect();
    let mut check = Connection::open(gateway.admin).unwrap();
    // A flush waits for two minutes.
    check.0.get_ref().set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
    assert_eq!(check.ask(request("GET /readyz", "", "")).unwrap().status, 200);
    assert_eq!(gateway.status()["stuck_files"], 1);
}

#[test]
fn an_id_that_makes_too_long_a_name_is_a_reject() {
    let long = "x".repeat(180);
    let site = Site::new(&format!(
        "template = '{long}{{source}}/f'\n[[stream]]\nname = 's'\ntemplate = '{{source}}-of-the-head-end.dat'"
    ));
    let gateway = site.start();
    let body = |ids: &[&str]| {
        ids.iter().map(|id| format!("{id},2013-04-26T00:00:00,1\n")).collect::<String>()
    };
    for (path, fits, too_long) in
        [("/raw-data", "m".repeat(75), "m".repeat(76)), ("/s", "é".repeat(39), "é".repeat(40))]
    {
        let reply = post(&gateway, path, &body(&[&fits, &too_long, &fits, &too_long])).json();
        assert!(
            reply["accepted"] == 2
                && reply["errors"][1]["reason"].to_string().contains("255 bytes"),
            "{reply}"
        );
    }
    gateway.flush();
    assert_eq!(gateway.status()["stored"], 4);
}
