//! What senders really send, and what they are told.

use std::net::Shutdown;

use crate::support::http::{self, Connection, gzip, request};
use crate::support::{FRAME, FRAME_PATH, Site, eventually, export, rejects};

#[test]
fn a_frame_gets_an_empty_200_and_lands_unaided() {
    let site = Site::new("");
    let gateway = site.start();
    gateway.send(FRAME);
    eventually("the lone frame lands", 20, || site.read(FRAME_PATH) == format!("{FRAME}\r\n"));
    assert_eq!(site.files().len(), 1);
}

#[test]
fn every_dialect_of_http_is_stored_and_answered() {
    let site = Site::new("");
    let gateway = site.start();
    let frame = "a,2013-04-26T21:36:52+02:00,1e+3";
    let (len, (start, end)) = (frame.len(), frame.split_at(16));
    let requests = [
        format!("POST /raw-data HTTP/1.0\r\nContent-Length: {len}\r\n\r\n{frame}").into_bytes(),
        format!("POST /raw-data?x=1 HTTP/1.1\r\nContent-Length: {len}\r\nX-Empty:\r\n\r\n{frame}").into(),
        format!("POST /raw-data HTTP/1.1\nBad Header\nContent-Length: {len}\n\n{frame}").into(),
        format!("POST /raw-data HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n10\r\n{start}\r\n10\r\n{end}\r\n0\r\n\r\n").into(),
        request("POST /raw-data", "Content-Type: application/x-www-form-urlencoded\r\n", frame),
        request("POST /raw-data", "Content-Encoding: GZIP\r\n", [gzip(start), gzip(end)].concat()),
        request("POST /raw-data", "Content-Encoding: UTF-8\r\n", frame),
        http::post(gzip(frame)),
        http::post(format!("\u{feff}{frame}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
    ];
    for request in &requests {
        let reply = http::ask(gateway.listen, request);
        assert_eq!(
            (reply.status, reply.body.as_str()),
            (200, ""),
            "{}",
            String::from_utf8_lossy(request)
        );
    }
    let mut kept_alive = Connection::open(gateway.listen).unwrap();
    for _ in 0..2 {
        let head = format!(
            "POST /raw-data HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {len}\r\n\r\n"
        );
        assert_eq!(kept_alive.ask(head).unwrap().status, 100);
        assert_eq!(kept_alive.ask(frame).unwrap().status, 200);
    }
    gateway.flush();
    assert_eq!(site.read("a/20130426/raw.dat"), format!("{frame}\r\n").repeat(requests.len() + 2));
}

#[test]
fn a_sender_that_hangs_up_without_reading_loses_nothing() {
    let site = Site::new("");
    let gateway = site.start();
    for pipelined in [1, 5].repeat(50) {
        Connection::open(gateway.listen)
            .unwrap()
            .send(http::post(FRAME).repeat(pipelined))
            .unwrap();
    }
    let mut half_closed = Connection::open(gateway.listen).unwrap();
    half_closed.send(http::post(FRAME)).unwrap();
    half_closed.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(half_closed.reply().unwrap().status, 200);
    eventually("all are accepted", 20, || gateway.status()["accepted"] == 301);
    gateway.flush();
    assert_eq!(site.read(FRAME_PATH), format!("{FRAME}\r\n").repeat(301));
}

#[test]
fn a_request_that_is_not_kept_stores_nothing_and_is_counted() {
    let site = Site::new("max_body = '100 KiB'");
    let gateway = site.start();
    let (whole, zipped) = (http::post(format!("{FRAME}\n{FRAME}")), gzip(FRAME));
    let large = format!("{FRAME}\n").repeat(4000);
    let chunked = "POST /raw-data HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (request, status) in [
        (whole[..whole.len() - 2].to_vec(), 400),
        (format!("{chunked}1f\r\n{FRAME}\r\n").into(), 400),
        (http::post(&zipped[..zipped.len() - 3]), 400),
        (format!("{FRAME}\r\n\r\n").into(), 400),
        (request("POST /other", "", FRAME), 404),
        (request("GET /raw-data", "", FRAME), 405),
        (format!("POST /raw-data HTTP/1.0\r\n\r\n{FRAME}").into(), 411),
        (http::post(&large), 413),
        (http::post(gzip(&large)), 413),
        (format!("{chunked}{:x}\r\n{large}\r\n0\r\n\r\n", large.len()).into(), 413),
        (request("POST /raw-data", "Content-Encoding: br\r\n", FRAME), 415),
    ] {
        let count = || gateway.status()["requests"][status.to_string()].as_u64().unwrap();
        let before = count();
        let mut connection = Connection::open(gateway.listen).unwrap();
        connection.send(request).unwrap();
        connection.0.get_ref().shutdown(Shutdown::Write).unwrap();
        assert_eq!(connection.reply().unwrap().status, status);
        eventually("it is counted", 10, || count() == before + 1);
    }
    gateway.flush();
    assert!(site.files().is_empty());
}

#[test]
fn bad_lines_are_reported_and_kept_and_spare_their_neighbours() {
    let site = Site::new("");
    let gateway = site.start();
    let reply = gateway
        .post([b"title\r\r\n,,\n", FRAME.as_bytes(), b"\n\xFF,2013-04-26T00:00,1\n"].concat());
    let json = reply.json();
    assert_eq!((reply.status, &json["accepted"], &json["rejected"]), (200, &1.into(), &2.into()));
    assert_eq!((&json["errors"][0]["line"], &json["errors"][1]["line"]), (&1.into(), &5.into()));
    gateway.flush();
    assert_eq!(site.read(FRAME_PATH), format!("{FRAME}\r\n"));
    let [title, binary] = &rejects(&site.files())[..] else { panic!("{:?}", site.files()) };
    assert_eq!(title["original"], "title");
    assert_eq!(title["sender"], "127.0.0.1");
    assert_eq!(title["reason"], json["errors"][0]["reason"]);
    assert_eq!(binary["original_base64"], "/ywyMDEzLTA0LTI2VDAwOjAwLDE=");
    assert_ne!(title["id"], binary["id"]);
}

#[test]
fn an_export_gives_the_same_files_whole_or_in_pieces() {
    let (body, want) = export(5, 20);
    let lines: Vec<_> = body.split_inclusive('\n').collect();
    for piece in [lines.len(), 700] {
        let site = Site::new("");
        let gateway = site.start();
        for lines in lines.chunks(piece) {
            assert_eq!(gateway.post(lines.concat()).status, 200);
            gateway.flush();
        }
        let mut files = site.files();
        assert_eq!(rejects(&files)[0]["original"], "id,time,energy(kWh)");
        files.retain(|path, _| !path.starts_with('_'));
        assert_eq!(files, want);
        assert_eq!(gateway.status()["stored"], 4800);
    }
}

#[test]
fn paths_depend_on_the_frame_alone() {
    for zone in ["UTC", "Pacific/Kiritimati", "America/Los_Angeles"] {
        let mut site = Site::new("");
        site.env.push(("TZ".into(), zone.into()));
        let gateway = site.start();
        gateway.send(
            "a/../../b,2013-03-10T02:30,1\nAA:01,2013-11-03T01:30-07:00,1\nAA%3A01,2013-11-03 24:00,1\n\
             007,2013-04-26T23:59:59-11:00,1\n7,1367020799,1",
        );
        gateway.flush();
        let want = [
            "007/20130426",
            "7/20130426",
            "AA%253A01/20131104",
            "AA%3A01/20131103",
            "a%2F..%2F..%2Fb/20130310",
        ];
        assert_eq!(
            site.files().into_keys().collect::<Vec<_>>(),
            want.map(|dir| format!("{dir}/raw.dat"))
        );
    }
}

#[test]
fn look_alike_ids_and_days_in_one_body_each_reach_their_own_file() {
    let site = Site::new("");
    let gateway = site.start();
    let (mut random, mut body) = (fastrand::Rng::with_seed(5), String::new());
    let mut want = std::collections::BTreeMap::<_, String>::new();
    for value in 0..20_000 {
        let mut id = "a".repeat(random.usize(1..=20));
        let at = random.usize(..id.len());
        id.replace_range(at..=at, ["a", "b", "a:"][random.usize(..3)]);
        let day = 10 + value / 50 % 2;
        let line = format!("{id},2013-04-{day}T21:36:52,{value}");
        body += &format!("{line}\n");
        *want.entry(format!("{}/201304{day}/raw.dat", id.replace(':', "%3A"))).or_default() +=
            &format!("{line}\r\n");
    }
    gateway.send(body);
    gateway.flush();
    assert_eq!(site.files(), want);
}
