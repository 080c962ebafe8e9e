//! Who may send and read, and as whom.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;

use crate::support::http::{ask, request};
use crate::support::{FRAME, FRAME_PATH, Gateway, Site, eventually, rejects};

pub const TOKEN: &str = "first+token/0123456789=";
const OTHER: &str = "second-token-0123456789";

pub fn site_with_tokens(config: &str, tokens: &str) -> Site {
    let site = Site::new(&format!("tokens_file = 'tokens'\n{config}"));
    fs::write(site.path("tokens"), tokens).unwrap();
    site
}

pub fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}\r\n")
}

fn post_as(gateway: &Gateway, token: &str, body: &str) -> u16 {
    ask(gateway.listen, request("POST /raw-data", &bearer(token), body)).status
}

#[test]
fn a_listener_beyond_loopback_needs_credentials_or_consent() {
    let site = Site::new("");
    assert!(site.fail(&["serve", "--listen", "0.0.0.0:0"]).contains("set tokens_file"));
    assert!(site.fail(&["serve", "--admin-listen", "[::]:0"]).contains("set admin_tokens_file"));
    assert!(!site.path("data").exists());
    site.configure("anonymous = true\n[[listener]]\naddress = '0.0.0.0:0'");
    assert!(site.fail(&["serve"]).contains("listener 0.0.0.0:0"));
    site.configure("anonymous = true");
    assert!(site.run(&["check", "--listen", "0.0.0.0:0"]).contains("0.0.0.0:0 (open)"));
}

#[test]
fn a_token_works_in_each_place_and_never_reaches_the_log() {
    let mut site = site_with_tokens(
        "",
        &format!("\u{feff}# meters\r\n\r\n {TOKEN} # old\r\n\"{OTHER}\",,\r\n"),
    );
    site.env.push(("METERGATE_LOG".into(), "trace".into()));
    let gateway = site.start();
    let basic = |pair: String| format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(pair));
    let cases = [
        (String::new(), bearer(TOKEN), 200),
        (String::new(), format!("authorization: TOKEN  {OTHER}\r\n"), 200),
        (String::new(), basic(format!("anyone:{TOKEN}")), 200),
        (format!("?a=b&token={TOKEN}"), String::new(), 200),
        ("?token=first%2Btoken%2F0123456789%3D".into(), String::new(), 200),
        (String::new(), String::new(), 401),
        (String::new(), bearer(&TOKEN[..20]), 401),
        (String::new(), bearer(&format!("{TOKEN}x")), 401),
        (String::new(), bearer("old"), 401),
        ("?token=".into(), basic(format!("{TOKEN}:")), 401),
    ];
    for (query, header, status) in &cases {
        let reply = ask(gateway.listen, request(&format!("POST /raw-data{query}"), header, FRAME));
        assert_eq!(reply.status, *status, "{query} {header}");
    }
    gateway.flush();
    assert_eq!(site.read(FRAME_PATH).lines().count(), 5);
    assert_eq!(gateway.status()["requests"]["401"], 5);
    assert!(!gateway.stop().contains("0123456789"));
}

#[test]
fn one_meter_cannot_write_as_another() {
    let site = site_with_tokens("", &format!("{TOKEN} m1, fleet-* \"hall 2\""));
    let gateway = site.start();
    let body = ["m1", "m2", "m1", "m10", "fleet-7", "hall 2", "hall"]
        .map(|id| format!("{id},2013-04-26T00:00:00,1\n"));
    assert_eq!(post_as(&gateway, TOKEN, &body.concat()), 200);
    gateway.flush();
    let files = site.files();
    let sources: Vec<_> = files.keys().map(|path| path.split('/').next().unwrap()).collect();
    assert_eq!(sources, ["_rejected", "fleet-7", "hall%202", "m1"]);
    let rejects = rejects(&files);
    assert!(rejects.len() == 3 && rejects.iter().all(|reject| reject["code"] == "forbidden"));
    assert_eq!(rejects[0]["allowed"], serde_json::json!(["fleet-*", "hall 2", "m1"]));
}

#[test]
fn sighup_takes_new_tokens_and_keeps_the_old_over_a_bad_file() {
    let site = site_with_tokens("", TOKEN);
    let gateway = site.start();
    let reload = |tokens: &str, logged: &str| {
        fs::write(site.path("tokens"), tokens).unwrap();
        gateway.signal(Signal::HUP);
        eventually(logged, 10, || gateway.log().contains(logged));
    };
    for (bad, why) in
        [("", "has no entries"), (&format!("{OTHER}\nhunter2"), "line 2: a token has at least")]
    {
        reload(bad, why);
        assert_eq!((post_as(&gateway, TOKEN, FRAME), post_as(&gateway, OTHER, FRAME)), (200, 401));
    }
    assert_eq!(gateway.status()["reload_failed"], true);
    reload(OTHER, "reloaded tokens_file");
    assert_eq!((post_as(&gateway, TOKEN, FRAME), post_as(&gateway, OTHER, FRAME)), (401, 200));
    assert!(!gateway.log().contains("hunter2"));
}

#[test]
fn unknown_sources_become_rejects() {
    let site = Site::new("source_pattern = 'MAC\\d{2}'\nsources_file = 'meters.csv'");
    fs::write(site.path("meters.csv"), "id;tariff\r\n\"hall 2\";a\r\n 007 ;b\r\n").unwrap();
    let gateway = site.start();
    let body = ["MAC01", "MAC012", "xMAC01", "hall 2", "007", "7", "a"]
        .map(|id| format!("{id},2013-04-26T00:00:00,1\n"));
    let reply = gateway.post(body.concat()).json();
    let lines: Vec<_> =
        reply["errors"].as_array().unwrap().iter().map(|error| &error["line"]).collect();
    assert_eq!(lines, [2, 3, 6, 7]);
    assert_eq!(gateway.status()["rejected_by_reason"]["unknown_source"], 4);
}

#[test]
fn the_admin_listener_has_tokens_of_its_own() {
    let site = site_with_tokens("admin_tokens_file = 'admin'", TOKEN);
    fs::write(site.path("admin"), OTHER).unwrap();
    let gateway = site.start();
    let status = |target, token| ask(gateway.admin, request(target, &bearer(token), "")).status;
    for target in ["GET /api/status", "GET /metrics", "POST /api/flush"] {
        assert_eq!((status(target, TOKEN), status(target, OTHER)), (401, 200));
    }
    assert_eq!((gateway.get("/healthz").status, gateway.get("/readyz").status), (200, 200));
    assert_eq!(post_as(&gateway, OTHER, FRAME), 401);
    assert!(
        site.run(&["status", "--admin-listen", &gateway.admin.to_string()]).contains("healthy")
    );
}

#[test]
fn a_foreign_page_gets_nothing_from_the_admin_listener() {
    let site = Site::new("admin_hosts = ['gate.example']");
    let gateway = site.start();
    for (target, headers, status) in [
        ("GET /api/status", "Host: rebound.example:8082", 403),
        ("GET /api/status", "Host: localhost.rebound.example", 403),
        (
            "GET /api/status",
            "Host: 127.0.0.1\r\nSec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: script",
            403,
        ),
        ("POST /api/flush", "Host: 127.0.0.1\r\nOrigin: http://other.example", 403),
        ("POST /api/flush", "Host: [::1]:1\r\nOrigin: http://[::1]:1", 200),
        ("GET /api/status", "Host: Gate.Example:8082", 200),
    ] {
        let reply = ask(gateway.admin, format!("{target} HTTP/1.1\r\n{headers}\r\n\r\n"));
        assert_eq!(reply.status, status, "{headers}");
        assert!(
            reply.head.contains("frame-ancestors 'none'") && !reply.head.contains("access-control")
        );
    }
}

#[test]
fn modes_are_private_by_default_and_follow_the_settings_under_any_umask() {
    let shared = "file_mode = '0644'\ndirectory_mode = '755'\njournal_file_mode = '0640'\njournal_directory_mode = '0750'";
    for (umask, config, want) in
        [("0", "", [0o640, 0o750, 0o600, 0o700]), ("077", shared, [0o644, 0o755, 0o640, 0o750])]
    {
        let mut site = Site::new(config);
        site.prelude = format!("umask {umask}");
        let gateway = site.start();
        gateway.post(format!("title\n{FRAME}"));
        gateway.flush();
        for (dir, want) in ["data/raw", "data/journal"].iter().zip(want.chunks(2)) {
            for entry in walkdir::WalkDir::new(site.path(dir)).into_iter().map(Result::unwrap) {
                let mode = fs::metadata(entry.path()).unwrap().permissions().mode() & 0o777;
                assert_eq!(mode, want[usize::from(entry.file_type().is_dir())], "{entry:?}");
            }
        }
    }
}
