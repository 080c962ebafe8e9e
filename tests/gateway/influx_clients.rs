//! The paths and calls that InfluxDB's clients use.

use crate::support::http::{Reply, ask, request};
use crate::support::{Gateway, Site, rejects};

const LINE: &str = "power,id=m value=1 1367012212000000000";
const TOKEN: &str = "0123456789abcdef";

fn stream(name: &str, path: &str) -> String {
    format!("[[stream]]\nname = '{name}'\npath = '{path}'\nformat = 'influx'\nid = 'id'\n")
}

fn call(gateway: &Gateway, target: &str, body: &str) -> Reply {
    ask(gateway.listen, request(target, "", body))
}

#[test]
fn a_stream_answers_at_each_versions_path_unless_another_has_it() {
    let streams = [("a", "/api/v2/write"), ("b", "/b/write"), ("c", "/b/api/v2/write")];
    let site = Site::new(&streams.map(|(name, path)| stream(name, path)).concat());
    let gateway = site.start();
    let paths = [
        ("/write?db=x", "a", None),
        ("/api/v2/write", "a", None),
        ("/api/v3/write_lp", "a", Some("auto")),
        ("/api/v3/write_lp?precision=ns", "a", Some("ns")),
        ("/b/api/v2/write", "c", None),
        ("/b/api/v3/write_lp", "b", Some("auto")),
    ];
    for (path, ..) in paths {
        assert_eq!(call(&gateway, &format!("POST {path}"), "nonsense").status, 204, "{path}");
    }
    assert_eq!(call(&gateway, "POST /write", LINE).status, 204);
    for path in ["/writer", "/write/x", "/api/v2/api/v2/write", "/c/write"] {
        assert_eq!(call(&gateway, &format!("POST {path}"), LINE).status, 404, "{path}");
    }
    gateway.flush();
    assert_eq!(site.read("m.power/20130426/raw.dat").lines().count(), 1);
    let rejects = rejects(&site.files());
    assert_eq!(rejects.len(), paths.len());
    for (reject, (_, name, precision)) in rejects.iter().zip(paths) {
        assert_eq!(reject["stream"], name);
        assert_eq!(reject["precision"].as_str(), precision, "{reject}");
    }
}

#[test]
fn probes_need_no_token_and_everything_else_does() {
    let streams = stream("a", "/lines") + &stream("b", "/b/write");
    let site = Site::new(&format!("tokens_file = 'tokens'\n{streams}"));
    std::fs::write(site.path("tokens"), TOKEN).unwrap();
    let gateway = site.start();
    for target in ["GET /ping", "HEAD /ping", "GET /b/ping"] {
        let reply = call(&gateway, target, "");
        assert!(reply.status == 204 && reply.head.contains("x-influxdb-version: 1."), "{reply:?}");
    }
    assert_eq!(call(&gateway, "GET /b/health", "").json()["status"], "pass");
    assert_eq!(call(&gateway, "POST /ping", LINE).status, 405);
    for target in ["POST /query?q=CREATE+DATABASE+x", "POST /b/api/v2/write", "GET /c/ping"] {
        assert_eq!(call(&gateway, target, "").status, 401, "{target}");
    }
    let target = format!("POST /b/query?q=CREATE+DATABASE+x&p={TOKEN}");
    assert_eq!(call(&gateway, &target, "").status, 200);
}

#[test]
fn only_create_database_is_a_query_that_succeeds() {
    let site = Site::new(&stream("a", "/write"));
    let gateway = site.start();
    for (target, body) in [
        ("GET /query?q=create%20database%20x;", ""),
        ("POST /query", "db=x&q=Create+Database+%22a%3Bb%22"),
    ] {
        assert_eq!(call(&gateway, target, body).body, "{\"results\":[{\"statement_id\":0}]}\n");
    }
    for body in ["", "q=SHOW+DATABASES", "q=CREATE+DATABASE", "q=CREATE+DATABASE+x;DROP+DATABASE+y"]
    {
        let reply = call(&gateway, "POST /query", body);
        assert!(reply.status == 400 && reply.body.contains("only takes writes"), "{reply:?}");
    }
}

#[test]
fn without_an_influx_stream_there_are_no_such_paths() {
    let site = Site::new("");
    let gateway = site.start();
    for target in ["GET /ping", "GET /health", "POST /query", "POST /write"] {
        assert_eq!(call(&gateway, target, "").status, 404);
    }
}
