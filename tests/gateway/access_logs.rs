//! Which log lines are accepted, and where they are filed. tests/analysis reads them in SQL.

use std::collections::BTreeMap;

use metergate::format::LogLine;

use crate::support::{Site, http, rejects};

const TIME: &str = "[01/Aug/1995:00:00:01 -0400]";

/// Posts `lines`, and gives the files that they become.
fn store(lines: &[String]) -> BTreeMap<String, String> {
    let site = Site::new("[[stream]]\nname = 'web'\nformat = 'access-log'");
    let gateway = site.start();
    http::ask(gateway.listen, http::request("POST /web", "", lines.join("\n")));
    gateway.flush();
    site.files()
}

#[test]
fn a_refused_login_is_filed_under_its_host() {
    // The request holds what looks like another status.
    let line = |user, status| format!(r#"h - {user} {TIME} "GET /\" 401 \é\\" {status} 1"#);
    let lines = [line("a", 401), line("b", 403), line("c", 407), line("d", 200), line("d", 404)];
    let files = [("d", &lines[3..]), ("h", &lines[..3])]
        .map(|(source, lines)| (format!("{source}/19950801/access.log"), lines.join("\n") + "\n"));
    assert_eq!(store(&lines), files.into());
}

#[test]
fn fields_after_the_combined_format_are_kept() {
    let times = r#"rt=0.1 uct="0, 1" [::1]:80 [] "a \"b\"""#;
    let mut lines = Vec::new();
    for (added, forwarded_for, extra) in [
        (r#""10.0.0.1, 10.0.0.2""#, Some("10.0.0.1, 10.0.0.2"), None),
        (r#""-" 0.003  0.002"#, Some("-"), Some("0.003  0.002")),
        (times, None, Some(times)),
    ] {
        let line = format!(r#"h - - {TIME} "GET / HTTP/1.1" 200 1 "-" "curl" {added}"#);
        let hit = LogLine::parse(line.as_bytes()).unwrap();
        let fields = ["agent", "forwarded_for", "extra"].map(|name| hit.field(name));
        assert_eq!(fields, [Some("curl"), forwarded_for, extra]);
        lines.push(line);
    }
    assert_eq!(store(&lines)["h/19950801/access.log"], lines.join("\n") + "\n");
}

#[test]
fn a_line_fused_onto_a_torn_one_is_rejected_wherever_the_tear_is() {
    let common = format!(r#"10.0.0.1 - - {TIME} "GET / HTTP/1.1" 200 12"#);
    let long = format!(r#"{common} "-" "curl 8" "-" 0.003 uct="0.1" [up]"#);
    // A tear before the time leaves what looks like a longer host or user.
    let tears = long.find('[').unwrap() + 1..=long.len();
    let fused: Vec<_> =
        tears.flat_map(|end| [&common, &long].map(|next| long[..end].to_owned() + next)).collect();
    assert_eq!(rejects(&store(&fused)).len(), fused.len());
}
