//! Invented files in the shapes of real exports, through `send` and through streams.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::send::send;
use crate::support::http::{ask, request};
use crate::support::{Gateway, Site};

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Debug, Deserialize)]
struct Case {
    file: String,
    flags: String,
    #[serde(default)]
    refusal: Vec<String>,
}

fn dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gateway/exports")
}

fn cases() -> Vec<Case> {
    toml::from_str::<Cases>(&fs::read_to_string(dir().join("cases.toml")).unwrap()).unwrap().case
}

impl Case {
    fn flags(&self) -> Vec<&str> {
        let parts = self.flags.split('\'').enumerate();
        parts
            .flat_map(
                |(index, part)| {
                    if index % 2 == 0 { part.split_whitespace().collect() } else { vec![part] }
                },
            )
            .collect()
    }

    /// The same mapping as a stream called `s`.
    fn stream(&self) -> String {
        let (mut table, flags) = ("[[stream]]\nname = 's'\n".to_owned(), self.flags());
        for (index, flag) in flags.iter().enumerate() {
            let Some(key) = flag.strip_prefix("--") else { continue };
            let value = flags.get(index + 1).filter(|next| !next.starts_with("--"));
            table += &format!(
                "{} = {}\n",
                key.replace('-', "_"),
                value.map_or("true".into(), |value| format!("'{value}'"))
            );
        }
        table
    }

    fn expected(&self) -> Vec<String> {
        if !self.refusal.is_empty() {
            return Vec::new();
        }
        let text = fs::read_to_string(dir().join(&self.file).with_extension("expected")).unwrap();
        by_source(text.lines())
    }

    /// Runs `send`, and checks that it fails exactly if it should. Gives all that it printed.
    fn send(&self, site: &Site, args: &[&str]) -> String {
        let file = dir().join(&self.file);
        let mut process =
            Gateway::spawn(site.command(&[&["send"], args, &[file.to_str().unwrap()]].concat()));
        let (succeeded, report) = (process.wait().success(), process.log());
        let names_all = self.refusal.iter().all(|word| report.contains(word));
        assert!(succeeded == self.refusal.is_empty() && names_all, "{self:?}: {report}");
        report
    }
}

fn by_source<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut lines: Vec<String> = lines.map(String::from).collect();
    lines.sort_by_key(|line| line.split(',').next().map(String::from));
    lines
}

fn stored(site: &Site, gateway: &Gateway) -> Vec<String> {
    gateway.flush();
    let files = site.files();
    by_source(
        files.iter().filter(|(path, _)| !path.starts_with('_')).flat_map(|(_, text)| text.lines()),
    )
}

#[test]
fn flags_store_each_export_as_their_dry_run_says_or_name_the_cause() {
    for case in cases() {
        let site = Site::new("");
        let gateway = site.start();
        let shown = case.send(&site, &[&["--dry-run"], &case.flags()[..]].concat());
        assert!(
            shown.contains(&format!("would send {} frames", case.expected().len())),
            "{case:?}: {shown}"
        );
        case.send(
            &site,
            &[&["--url", &format!("http://{}/raw-data", gateway.listen)], &case.flags()[..]]
                .concat(),
        );
        assert_eq!(stored(&site, &gateway), case.expected(), "{case:?}");
    }
}

#[test]
fn a_stream_stores_each_export_as_flags_do() {
    for case in cases() {
        let site = Site::new(&case.stream());
        let gateway = site.start();
        case.send(&site, &["--url", &format!("http://{}/s", gateway.listen)]);
        assert_eq!(stored(&site, &gateway), case.expected(), "{case:?}");
        if case.refusal.is_empty() && !case.file.ends_with(".xlsx") {
            ask(gateway.listen, request("POST /s", "", fs::read(dir().join(&case.file)).unwrap()));
            assert_eq!(stored(&site, &gateway).len(), 2 * case.expected().len(), "{case:?}");
            assert!(
                stored(&site, &gateway).iter().all(|line| case.expected().contains(line)),
                "{case:?}"
            );
        }
    }
}

#[test]
fn what_the_end_of_a_long_file_shows_holds_for_its_first_piece_and_for_a_later_run() {
    let mapping = "source = 'w'\ntime = 'Zeit'\nvalue = 'MWh'\ntimezone = 'Europe/Berlin'";
    for (path, flags) in
        [("/s", ""), ("/raw-data", "--source w --time Zeit --value MWh --timezone Europe/Berlin ")]
    {
        let site = Site::new(&format!("[[stream]]\nname = 's'\n{mapping}"));
        let gateway = site.start();
        let rows: String =
            (0..40_000).map(|second| format!("{};4.529\n", 1_367_000_000 + second)).collect();
        let mut text = format!("Zeit;MWh\n{rows}2019-10-27 02:30;0,5\n");
        for more in ["", "2019-10-27 02:30;1.000\n"] {
            text += more;
            fs::write(site.path("in.csv"), &text).unwrap();
            send(&site, &gateway, path, &format!("{flags}--state state in.csv"));
        }
        let lines = stored(&site, &gateway);
        assert!(
            lines.len() == 40_002 && lines[..40_000].iter().all(|line| line.ends_with(",4529")),
            "{path}"
        );
        assert_eq!(
            lines[40_000..],
            ["w,2019-10-27T02:30:00+02:00,0.5", "w,2019-10-27T02:30:00+01:00,1000"]
        );
    }
}

#[test]
fn a_large_document_is_sent_in_parts_and_only_its_rejected_elements_wait() {
    let site = Site::new("");
    let gateway = site.start();
    let element = |n: u32| match n % 10_000 {
        7 => format!("{{\"t\": \"26/04/2013 00:0{}\", \"v\": 1}}", n / 10_000),
        _ => format!("{{\"t\": {}, \"v\": 2}}", 1_367_000_000 + n),
    };
    let elements: Vec<_> = (0..60_000).map(element).collect();
    fs::write(
        site.path("in.json"),
        format!("{{\"r\": [{}], \"id\": \"m\"}}", elements.join(",\n")),
    )
    .unwrap();
    for (flags, frames) in
        [("", 59_994), ("--date-order dmy ", 60_000), ("--date-order dmy ", 60_000)]
    {
        send(
            &site,
            &gateway,
            "/raw-data",
            &format!("{flags}--id /id --time /r/*/t --value /r/*/v --state state in.json"),
        );
        assert_eq!(stored(&site, &gateway).len(), frames);
    }
}

#[test]
fn rejects_keep_what_their_body_showed_until_the_config_is_put_right() {
    let table = "id = 1\ntime = 2\nvalue = 'Määrä'";
    let document = "id = '/id'\ntime = '/r/*/t'\nvalue = '/r/*/v'";
    for (before, after, body, hint, want) in [
        (table, "encoding = 'latin1'", &b"a;b;M\xe4\xe4r\xe4\nm;1367012212;7\n"[..], "encoding", "7"),
        (table, "encoding = 'latin1'", b"a;b;M\xe4\xe4r\xe4\nm;1367012212;4.529\nm;1367012213;8", "encoding", "8"),
        (table, "date_order = 'dmy'", "a;b;Määrä\nm;26.4.2013;4.529\nm;27.4.2013;0,5".as_bytes(), "", "4529 0.5"),
        (table, "decimal_comma = true", "a;b;Määrä\nm;1367012212;4.529\nm;1367012213;1.000".as_bytes(), "", "4529 1000"),
        (table, "date_order = 'dmy'", "a;b;Määrä;c\nm;26.4.2013;1;\"x\ny\"".as_bytes(), "", "1"),
(document, "date_order = 'dmy'", br#"{"id":"m","r":[{"t":"27.4.2013","v":2},{"t":1367012212,"v":1},{"t":"28.4.2013","v":3}]}"#, "", "1 2 3"),
    ] {
        let site = Site::new(&format!("[[stream]]\nname = 's'\n{before}"));
        let gateway = site.start();
        let reply = ask(gateway.listen, request("POST /s", "", body)).json();
        assert!(reply["hint"].as_str().unwrap_or("").contains(hint), "{reply}");
        gateway.stop();
        site.configure(&format!("[[stream]]\nname = 's'\n{before}\n{after}"));
        site.run(&["rejects", "replay"]);
        let lines = stored(&site, &site.start());
        assert_eq!(lines.iter().map(|line| line.rsplit(',').next().unwrap()).collect::<Vec<_>>().join(" "), want);
    }
}

#[test]
fn two_series_never_share_a_source_and_a_log_can_be_filed_by_host() {
    let site = Site::new(
        "[[stream]]\nname = 'i'\nformat = 'influx'\nid = 'm'\n[[stream]]\nname = 'l'\nformat = 'access-log'\nid = 'host'",
    );
    let gateway = site.start();
    let post = |path: &str, body: &str| {
        ask(
            gateway.listen,
            request(&format!("POST {path}"), "Prefer: return=representation\r\n", body),
        )
        .json()
    };
    assert_eq!(post("/i", "p,m=a,phase=1 v=1")["accepted"], 1);
    assert!(
        post("/i", "p,m=a,tariff=1 v=2")["errors"][0]["reason"].as_str().unwrap().contains("tags")
    );
    post("/l", "10.0.0.1 - frank [26/Apr/2013:21:36:52 +0000] \"GET / HTTP/1.1\" 200 5");
    gateway.flush();
    assert!(site.read("10.0.0.1/20130426/access.log").contains("frank"));
}

#[test]
fn rows_that_conflict_are_refused_unless_they_can_only_be_corrections() {
    let site = Site::new("");
    let series = |kind, value| {
        format!(r#"{{"k":"{kind}","r":[[1367012212,{value}],[1367019999,{value}]]}}"#)
    };
    let document = format!(r#"{{"s":[{},{}]}}"#, series("in", 1), series("out", 2));
    let rows =
        "id,t,v,r\na,1367012212,1,in\na,1367012212,2,out\nb,1367012212,1,in\nb,1367012212,2,out\n";
    let run = |text: &str, flags: &'static str| {
        fs::write(site.path("in"), text).unwrap();
        ["send", "--dry-run", "in"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>()
    };
    assert!(
        site.fail(&run(&document, "--source m --time /s/*/r/*/0 --value /s/*/r/*/1"))
            .contains("channel")
    );
    assert!(site.fail(&run(rows, "--id id --time t --value v")).contains("The field \"r\""));
    assert!(
        site.run(&run(&rows.replace("out", "in"), "--id id --time t --value v"))
            .contains("would send 4 frames")
    );
}

#[test]
fn a_damaged_export_is_always_answered() {
    const NOISE: &[u8] = b"\"\n\r,;\\[]{} =-:.09\xff";
    let mut random = fastrand::Rng::with_seed(1);
    for case in cases().iter().filter(|case| case.refusal.is_empty()) {
        let (site, whole) = (Site::new(&case.stream()), fs::read(dir().join(&case.file)).unwrap());
        let gateway = site.start();
        for _ in 0..100 {
            let mut body = whole.clone();
            for _ in 0..random.usize(1..5) {
                let at = random.usize(..body.len() - 4);
                body.splice(at..at + random.usize(..4), random.choice(NOISE).copied());
            }
            let reply = ask(gateway.listen, request("POST /s", "", &body));
            assert_eq!(reply.status, 200, "{}", String::from_utf8_lossy(&body));
        }
    }
}

#[test]
fn many_rejected_rows_with_line_breaks_are_grouped_and_replayed() {
    let stream = "[[stream]]\nname = 's'\nsource = 'm'\ntime = 't'\nvalue = 'v'";
    let site = Site::new(stream);
    let gateway = site.start();
    let body = format!("t,v,{}\n{}", "n".repeat(20_000), "26.4.2013,1,\"a\r\nb\"\n".repeat(2000));
    assert_eq!(ask(gateway.listen, request("POST /s", "", body)).json()["rejected"], 2000);
    gateway.stop();
    assert!(site.files().values().map(String::len).sum::<usize>() < 2 << 20);
    site.configure(&format!("{stream}\ndate_order = 'dmy'"));
    assert!(site.run(&["rejects", "replay"]).contains("replayed 2000 lines"));
}
