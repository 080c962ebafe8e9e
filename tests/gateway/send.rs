//! `metergate send`

use std::fs;
use std::io::Read;
use std::net::TcpListener;

use crate::streams::EXAMPLES;
use crate::support::http::gzip;
use crate::support::{Gateway, Site, eventually, export, rejects};

/// Runs `send`, which must succeed, and gives all that it printed.
pub fn send(site: &Site, gateway: &Gateway, path: &str, args: &str) -> String {
    let url = format!("http://{}{path}", gateway.listen);
    let args = ["send", "--url", &url].into_iter().chain(args.split(' ')).collect::<Vec<_>>();
    let mut process = Gateway::spawn(site.command(&args));
    assert!(process.wait().success());
    gateway.flush();
    process.log()
}

#[test]
fn a_large_gzip_on_standard_input_arrives_exactly() {
    let mut site = Site::new("");
    let (gateway, (body, want)) = (site.start(), export(30, 28));
    fs::write(site.path("export.gz"), gzip(body)).unwrap();
    site.prelude = "exec <export.gz".into();
    let report = send(&site, &gateway, "/raw-data", "-");
    assert!(
        report.contains("sent 40320 frames; 1 lines rejected")
            && report.contains("-, line 1: the time"),
        "{report}"
    );
    let mut files = site.files();
    assert_eq!(rejects(&files).len(), 1);
    files.retain(|path, _| !path.starts_with('_'));
    assert_eq!(files, want);
}

#[test]
fn flags_map_a_file_and_a_dry_run_shows_how() {
    let site = Site::new("");
    let gateway = site.start();
    let utf16 = "\u{feff}Date;Time;P;U\r\n16/12/2006;17:24;4,216;?\r\n"
        .encode_utf16()
        .flat_map(u16::to_be_bytes);
    fs::write(site.path("in.txt"), utf16.collect::<Vec<_>>()).unwrap();
    let flags = "--source house --date Date --time Time --values P,volts=U in.txt";
    let refusal =
        site.fail(&["send", "--dry-run"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>());
    assert!(refusal.contains("in.txt, line 2") && refusal.contains("date_order"), "{refusal}");
    let shown = send(&site, &gateway, "/raw-data", &format!("--date-order dmy --dry-run {flags}"));
    assert!(
        shown.starts_with("house.P/20061216/raw.dat  house.P,2006-12-16T17:24:00,4.216\n")
            && site.files().is_empty()
    );
    send(&site, &gateway, "/raw-data", &format!("--date-order dmy {flags}"));
    assert_eq!(site.read("house.volts/20061216/raw.dat"), "house.volts,2006-12-16T17:24:00,\r\n");
}

#[test]
fn a_stream_gets_the_header_with_every_piece_and_json_in_whole_values() {
    let site = Site::new(EXAMPLES);
    let gateway = site.start();
    let (header, row) =
        ("Title\nCUPS;Fecha;Hora;Consumo_kWh;Metodo_obtencion\n", "ES1;18/02/2020;24;0,350;R\n");
    for rows in [50_000, 50_001] {
        fs::write(site.path("in.csv"), header.to_owned() + &row.repeat(rows)).unwrap();
        send(&site, &gateway, "/hourly", "--state state in.csv");
        assert!(
            site.read("ES1/20200218/raw.dat")
                == "ES1,2020-02-18T23:00:00+01:00,0.350,R\r\n".repeat(rows)
        );
    }
    let event = "{\n \"h\": {\"ts\": 1544874900, \"n\": \"signup\"},\n \"b\": [\n{}\n]\n}";
    fs::write(site.path("in.json"), format!("[{}]", vec![event; 30_000].join(","))).unwrap();
    assert!(
        send(&site, &gateway, "/clicks", "in.json").contains("sent 30000 frames; 0 lines rejected")
    );
}

#[test]
fn with_state_only_new_whole_lines_are_sent_whatever_the_file_is_called() {
    let site = Site::new("");
    let gateway = site.start();
    let frames = |values: &str| {
        values
            .split(' ')
            .map(|value| format!("a,2013-04-26T00:00:00,{value}\r\n"))
            .collect::<String>()
    };
    let step = |name: &str, content: &[u8], said: &str, stored: &str| {
        fs::write(site.path(name), content).unwrap();
        let report = send(&site, &gateway, "/raw-data", &format!("--state state {name}"));
        assert!(report.contains(said), "{report}");
        assert_eq!(site.read("a/20130426/raw.dat"), frames(stored));
    };
    step("in", frames("1 99").trim_end().as_bytes(), "no line end", "1");
    step("in", frames("1 99.9").as_bytes(), "sent 1 frames", "1 99.9");
    step("in", frames("1 99.9").as_bytes(), "sent 0 frames", "1 99.9");
    step("in", frames("1 77.7 3").as_bytes(), "no longer begins", "1 99.9 1 77.7 3");
    step("in.1.gz", &gzip(frames("1 99.9 4")), "first 2 lines were sent as", "1 99.9 1 77.7 3 4");
}

#[test]
fn it_waits_out_a_gateway_that_is_down_or_full() {
    let site = Site::new("journal_limit = '64 KiB'");
    let body = format!("{}\r\n", crate::support::FRAME).repeat(1000);
    fs::write(site.path("in"), &body).unwrap();
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let mut sender = Gateway::spawn(site.command(&[
        "send",
        "--url",
        &format!("http://{address}/raw-data"),
        "in",
        "in",
    ]));
    socket.accept().unwrap().0.read_exact(&mut [0; 100]).unwrap();
    drop(socket);
    fs::create_dir(site.path("data")).unwrap();
    fs::write(site.path("data/raw"), "").unwrap();
    let gateway = Gateway::start(site.command(&["serve", "--listen", &address]));
    eventually("the journal is full", 30, || gateway.status()["requests"]["503"] != 0);
    crate::journal::repair(&site);
    assert!(sender.wait().success());
    gateway.flush();
    assert_eq!(site.read(crate::support::FRAME_PATH), body.repeat(2));
}

#[test]
fn wrong_flags_and_broken_files_do_not_count_as_sent_or_hold_up_others() {
    let site = Site::new("");
    let gateway = site.start();
    fs::write(site.path("in"), "t,v\n26/04/2013 10:00,1\n").unwrap();
    fs::write(site.path("cut.gz"), &gzip("t,v\n")[..12]).unwrap();
    let command = format!(
        "send --url http://{}/raw-data --state state --source a --time t --value v cut.gz in",
        gateway.listen
    );
    assert!(site.fail(&command.split(' ').collect::<Vec<_>>()).contains("wait for the next run"));
    let report = site.fail(&command.split(' ').chain(["--date-order", "dmy"]).collect::<Vec<_>>());
    assert!(report.contains("sent 1 frames") && report.contains("cut.gz: "), "{report}");
}
