//! The streams of docs/streams.toml, and streams that must not go together.

use crate::access::{TOKEN, site_with_tokens};
use crate::support::http::{Reply, ask, request};
use crate::support::{Gateway, Site, files, rejects};

pub const EXAMPLES: &str = include_str!("../../docs/streams.toml");

pub fn post(gateway: &Gateway, path: &str, body: &str) -> Reply {
    ask(gateway.listen, request(&format!("POST {path}"), "", body))
}

#[test]
fn lorawan_uplinks_are_stored_and_other_events_left_out() {
    let site = Site::new(EXAMPLES);
    let gateway = site.start();
    for (path, body) in [
        (
            "/ttn",
            r#"{"end_device_ids":{"device_id":"heat-7","dev_eui":"70B3D57ED0000007"},"received_at":"2024-03-01T06:00:01.234567890Z",
                "uplink_message":{"f_port":2,"decoded_payload":{"battery":3.60,"energy":12345678901234567.8},"rx_metadata":[{"rssi":-90}]}}"#,
        ),
        (
            "/ttn",
            r#"{"end_device_ids":{"device_id":"heat-7"},"received_at":"2024-03-01T05:00:00Z","join_accept":{}}"#,
        ),
        (
            "/chirpstack?event=up",
            r#"{"time":"2024-03-01T06:00:02.5+00:00","deviceInfo":{"devEui":"0a0b"},"fPort":1,"object":{"energy":7.0}}"#,
        ),
        (
            "/chirpstack?event=status",
            r#"{"time":"2024-03-01T06:00:03+00:00","deviceInfo":{"devEui":"0a0b"},"margin":6}"#,
        ),
    ] {
        let reply = post(&gateway, path, body);
        assert_eq!((reply.status, reply.body.as_str()), (200, ""));
    }
    gateway.flush();
    let want = [
        "0a0b,2024-03-01T06:00:02.5+00:00,7.0\r\n",
        "heat-7.battery,2024-03-01T06:00:01.23456789Z,3.60\r\n",
        "heat-7.energy,2024-03-01T06:00:01.23456789Z,12345678901234567.8\r\n",
    ];
    assert_eq!(site.files().into_values().collect::<Vec<_>>(), want);
    assert_eq!(gateway.status()["filtered"], 2);
}

#[test]
fn a_get_is_stored_only_where_asked_for_and_its_token_is_not() {
    let site = site_with_tokens(EXAMPLES, &format!("{TOKEN} kitchen:1"));
    let gateway = site.start();
    let get = |target: &str| {
        ask(gateway.listen, format!("GET {target}&token={TOKEN} HTTP/1.0\r\n\r\n")).status
    };
    assert_eq!(
        [
            get("/plug/kitchen%3A1?power=61.5"),
            get("/plug/kitchen:1?power=x"),
            get("/plug/hall?power=1")
        ],
        [200; 3]
    );
    assert_eq!([get("/ttn?power=1"), get("/raw-data?power=1")], [405; 2]);
    gateway.flush();
    let files = site.files();
    let stored = files.iter().find(|(path, _)| path.starts_with("kitchen%3A1/")).unwrap().1;
    assert!(stored.starts_with("kitchen:1,20") && stored.ends_with("Z,61.5\r\n"), "{stored}");
    let rejects: Vec<_> = rejects(&files)
        .iter()
        .map(|reject| format!("{} {}", reject["code"], reject["original"]))
        .collect();
    assert_eq!(rejects, [r#""bad_value" "power=x""#, r#""forbidden" "power=1""#]);
}

#[test]
fn line_protocol_gets_its_204_with_rejects_too() {
    let site = Site::new(EXAMPLES);
    let gateway = site.start();
    let reply = post(
        &gateway,
        "/api/v2/write?org=o&bucket=b&precision=ms",
        "energy,meter=m value=1.0 1367012212001\nbad",
    );
    assert_eq!((reply.status, reply.body.as_str()), (204, ""));
    gateway.flush();
    assert_eq!(site.read("m.energy/20130426/raw.dat"), "m.energy,2013-04-26T21:36:52.001Z,1.0\r\n");
    assert_eq!(rejects(&site.files())[0]["precision"], "ms");
}

#[test]
fn events_and_logs_go_whole_to_their_own_roots_while_another_is_down() {
    let site = Site::new(EXAMPLES);
    let gateway = crate::journal::start_with_store_down(&site);
    gateway.send(crate::support::FRAME);
    let event = |name| {
        format!(
            "{{\"h\":{{\"ts\":1544874900,\"n\":\"{name}\"}},\"b\":{{\"userId\":\"8278362\"}}}}\n"
        )
    };
    assert_eq!(post(&gateway, "/clicks", &(event("signup") + &event("pageView"))).body, "");
    let common = "::1 - - [01/Aug/1995:23:59:59 -0400] \"GET /a\\\"b HTTP/1.0\" 304 -\n";
    let combined =
        "h.example - u7 [02/Aug/1995:00:00:00 +0200] \"GET / HTTP/1.1\" 200 5 \"-\" \"x y\"\n";
    assert_eq!(
        post(&gateway, "/web", &format!("{common}{combined}{}", &common[..50])).json()["rejected"],
        1
    );
    crate::support::eventually("the other roots get theirs", 20, || {
        gateway.status()["pending"] == 1
    });
    let clicks =
        [("signup/year=2018/month=12/day=15/hour=11/events.jsonl".into(), event("signup"))];
    assert_eq!(files(&site.path("data/clicks")), clicks.into());
    let web = files(&site.path("data/web"));
    assert_eq!(
        [&web["0%3A%3A1/19950801/access.log"], &web["u7/19950802/access.log"]],
        [common, combined]
    );
    assert_eq!(rejects(&web)[0]["code"], "bad_log_line");
}

#[test]
fn a_new_template_does_not_move_what_is_in_the_journal() {
    let site = Site::new("");
    let gateway = crate::journal::start_with_store_down(&site);
    gateway.send("a,2013-04-26T01:00:00,1");
    gateway.kill();
    crate::journal::repair(&site);
    site.configure("template = 'all/{year}-{month}/{hour}.csv'");
    let gateway = site.start();
    gateway.send("a,2013-04-26T01:00:00,2\nb,2013-04-26T01:00:00,3\nb,2013-04-26T02:00:00,4\n");
    gateway.flush();
    let counts: Vec<_> = site
        .files()
        .iter()
        .map(|(path, text)| format!("{path} {}", text.lines().count()))
        .collect();
    assert_eq!(counts, ["a/20130426/raw.dat 1", "all/2013-04/01.csv 2", "all/2013-04/02.csv 1"]);
}

#[test]
fn streams_that_could_clash_stop_the_start() {
    for (keys, why) in [
        ("root = 'data/raw/inner'", "one root is inside the other"),
        ("path = '/raw-data/{source}'", "a URL could mean either"),
        (
            "format = 'access-log'\ntemplate = '{bucket}/{source}/raw.dat'",
            "different kinds of line",
        ),
        ("status = 302", "status: expected"),
    ] {
        let error =
            Site::new(&format!("shards = 1\n[[stream]]\nname = 's'\n{keys}")).fail(&["serve"]);
        assert!(error.contains("line 2: stream s") && error.contains(why), "{error}");
    }
}

#[test]
fn a_body_that_would_multiply_is_refused() {
    let site = Site::new(&format!("max_body = '1 MiB'\n{EXAMPLES}"));
    let line = format!("e,meter={} {}\n", "m".repeat(70), ["a=1", "b=1"].repeat(5000).join(","));
    assert_eq!(post(&site.start(), "/api/v2/write", &line.repeat(20)).status, 413);
}
