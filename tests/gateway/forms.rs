//! Records that arrive in URL-encoded and multipart forms.

use crate::support::http::{Reply, ask, gzip, request};
use crate::support::{Gateway, Site, export, rejects};

const FORM: &str = "Content-Type: application/x-www-form-urlencoded\r\n";
const STREAMS: &str = "
[[stream]]
name = 'json'
id = '/id'
time = '/t'
value = '/v'
[[stream]]
name = 'csv'
time = 't'
value = 'v'
[[stream]]
name = 'query'
format = 'query'
id = 'id'
time = 't'
value = 'v'
[[stream]]
name = 'lines'
format = 'influx'
id = 'id'
[[stream]]
name = 'events'
format = 'events'
source = 'e'
receipt_time = true
";

fn post(gateway: &Gateway, path: &str, headers: &str, body: impl AsRef<[u8]>) -> Reply {
    ask(gateway.listen, request(&format!("POST {path}"), headers, body))
}

#[track_caller]
fn accepted(reply: Reply) {
    assert!(matches!(reply.status, 200 | 204) && reply.body.is_empty(), "{reply:?}");
}

/// The header and the body. A name that begins with `@` is a file's.
fn multipart(boundary: &str, parts: &[(&str, &[u8])]) -> (String, Vec<u8>) {
    let mut body = Vec::new();
    for (name, value) in parts {
        let file = if name.starts_with('@') { "; filename=\"r.csv\"" } else { "" };
        let name = name.trim_start_matches('@');
        let head = format!("Content-Disposition: form-data; name=\"{name}\"{file}");
        body.extend(
            [format!("--{boundary}\r\n{head}\r\n\r\n").as_bytes(), value, b"\r\n"].concat(),
        );
    }
    body.extend(format!("--{boundary}--\r\n").as_bytes());
    (format!("Content-Type: multipart/form-data; boundary={boundary}\r\n"), body)
}

fn upload(gateway: &Gateway, path: &str, parts: &[(&str, &[u8])]) -> Reply {
    let (header, body) = multipart("----x", parts);
    post(gateway, path, &header, body)
}

fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn day(site: &Site, source: &str) -> String {
    site.read(&format!("{source}/20130426/raw.dat"))
}

#[test]
fn a_frame_is_the_same_however_a_form_carries_it() {
    let site = Site::new("");
    let gateway = site.start();
    let frame = "m1,2013-04-26T21:36:52+02:00,1";
    let encoded = encode(&frame.replace('T', " "));
    let bodies = [
        frame.to_owned(),
        format!("data={frame}"),
        format!("data={frame}\r\n"),
        format!("data={}", frame.replace('+', "%2B")),
        format!("data={encoded}"),
        format!("submit=Send+now&token=a,1&data={frame}&p=b%2C2&n=7"),
        format!("submit=Send&{frame}"),
        format!("{encoded}&submit=Send"),
        format!("{encoded}="),
        encoded,
    ];
    for body in &bodies {
        accepted(post(&gateway, "/raw-data", FORM, body));
        accepted(post(&gateway, "/raw-data", FORM, gzip(body)));
    }
    accepted(upload(&gateway, "/raw-data", &[("submit", b"Send"), ("data", frame.as_bytes())]));
    gateway.flush();
    assert_eq!(day(&site, "m1"), format!("{frame}\r\n").repeat(2 * bodies.len() + 1));
    assert_eq!(site.files().len(), 1);
}

#[test]
fn a_bare_body_under_a_forms_type_is_untouched() {
    let bodies = [
        ("/raw-data", "a+b&c%41,2013-04-26T21:36:52+02:00,1e+3"),
        ("/raw-data", "QUI=,2013-04-26T21:36:52+02:00,1"),
        ("/csv?source=c", "t,v,note\n2013-04-26T21:36:52+02:00,1,a=b&c"),
        ("/json", r#"{"id":"j+%41&p=1","t":"2013-04-26T21:36:52+02:00","v":1}"#),
        ("/lines", "power,id=l+%41&x value=1e+3 1367012212000000000"),
    ];
    let stored = [FORM, ""].map(|header| {
        let site = Site::new(STREAMS);
        let gateway = site.start();
        bodies.iter().for_each(|(path, body)| accepted(post(&gateway, path, header, body)));
        gateway.flush();
        site.files()
    });
    assert_eq!(stored[0], stored[1]);
    assert_eq!(stored[0].len(), bodies.len());
}

#[test]
fn forms_work_on_every_stream_and_give_parameters() {
    let site = Site::new(STREAMS);
    let gateway = site.start();
    let (table, event) = ("t,v\n2013-04-26 21:36:52,1", r#"{"url":"/a?b=1+1&p=%41"}"#);
    accepted(post(&gateway, "/csv", FORM, format!("source=a&data={}", encode(table))));
    accepted(upload(&gateway, "/csv", &[("@file", table.as_bytes()), ("source", b"b")]));
    accepted(upload(&gateway, "/csv?source=c", &[("@file", table.as_bytes()), ("source", b"x")]));
    accepted(post(&gateway, "/json", FORM, r#"j={"id":"d","t":"2013-04-26T21:36:52","v":1}"#));
    let fields: [(_, &[u8]); 3] = [("id", b"q"), ("t", b"2013-04-26 21:36:52"), ("v", b"1")];
    accepted(upload(&gateway, "/query", &fields));
    let line = encode("power,id=l value=1 1367012212");
    accepted(post(&gateway, "/lines", FORM, format!("precision=s&data={line}")));
    accepted(post(&gateway, "/events", FORM, format!("data={event}&submit=Send")));
    accepted(post(&gateway, "/raw-data", FORM, "data=R&D,2013-04-26T21:36:52,1"));
    gateway.flush();
    assert!(site.files().values().any(|text| text.starts_with("R&D,")));
    for source in ["a", "b", "c", "d", "q"] {
        assert_eq!(day(&site, source), format!("{source},2013-04-26T21:36:52,1\r\n"));
    }
    assert!(day(&site, "l.power").starts_with("l.power,2013-04-26T21:36:52"));
    assert!(site.files().values().any(|text| text.trim_end() == event));
}

#[test]
fn files_are_joined_whatever_their_encoding() {
    let site = Site::new("");
    let gateway = site.start();
    let frame = |value| format!("m,2013-04-26T21:36:52,{value}");
    let wide = format!("\u{FEFF}{}", frame(3));
    let wide: Vec<_> = wide.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files =
        [frame(1).into(), gzip(frame(2)), wide, vec![], format!("\u{FEFF}{}", frame(4)).into()];
    accepted(upload(&gateway, "/raw-data", &files.each_ref().map(|file| ("@file", &file[..]))));
    gateway.flush();
    assert_eq!(day(&site, "m"), [1, 2, 3, 4].map(|value| frame(value) + "\r\n").concat());
}

#[test]
fn bulk_forms_are_read_within_max_body() {
    let site = Site::new("max_body = '1 MiB'");
    let gateway = site.start();
    let (table, mut want) = export(20, 4);
    let table = table.split_once('\n').unwrap().1;
    assert!(table.len() > 64 << 10);
    let (header, body) = multipart("b", &[("@file", table.as_bytes())]);
    accepted(post(&gateway, "/raw-data", &header, &body));
    accepted(post(&gateway, "/raw-data", &header, gzip(&body)));
    accepted(upload(&gateway, "/raw-data", &[("@file", &gzip(table))]));
    accepted(post(&gateway, "/raw-data", FORM, format!("data={}", encode(table))));
    let large = gzip(table.repeat(5));
    assert_eq!(upload(&gateway, "/raw-data", &[("@a", &large), ("@b", &large)]).status, 413);
    gateway.flush();
    want.values_mut().for_each(|text| *text = text.repeat(4));
    assert_eq!(site.files(), want);
}

#[test]
fn a_form_without_a_record_is_a_reject_without_its_token() {
    let site = Site::new(STREAMS);
    let gateway = site.start();
    let replies = [
        post(&gateway, "/raw-data", FORM, "a=1&token=SECRET&submit=Send"),
        post(&gateway, "/raw-data", FORM, "p=SECRET"),
        post(&gateway, "/raw-data", FORM, "data=m,never,1&TOKEN=SECRET,1,2"),
        upload(&gateway, "/raw-data", &[("submit", b"Send"), ("token", b"SECRET,1,2")]),
        upload(&gateway, "/query", &[("id", b"m"), ("p", b"SECRET")]),
    ];
    replies.iter().for_each(|reply| assert_eq!(reply.json()["rejected"], 1));
    gateway.flush();
    let files = site.files();
    assert_eq!(rejects(&files).len(), replies.len());
    let text: String = files.into_values().collect();
    assert!(text.contains("a=1&submit=Send") && !text.contains("SECRET"), "{text}");
}

#[test]
fn a_broken_multipart_body_keeps_nothing() {
    let site = Site::new("");
    let gateway = site.start();
    let (header, body) = multipart("b", &[("@file", b"m,2013-04-26T21:36:52,1\n")]);
    for len in 0..body.len() - "--\r\n".len() {
        assert_eq!(post(&gateway, "/raw-data", &header, &body[..len]).status, 400, "{len}");
    }
    let no_boundary = "Content-Type: multipart/form-data\r\n";
    assert_eq!(post(&gateway, "/raw-data", no_boundary, &body).status, 400);
    assert_eq!(upload(&gateway, "/raw-data", &[("@file", &gzip("m,1,1")[..12])]).status, 400);
    let status = gateway.status();
    assert_eq!((&status["accepted"], &status["rejected"]), (&0.into(), &0.into()));
}

#[test]
fn a_repeat_with_another_boundary_is_the_same_body() {
    let site = Site::new("");
    let gateway = site.start();
    let send = |boundary, value| {
        let frame = format!("m,2013-04-26T21:36:52,{value}");
        let (header, body) = multipart(boundary, &[("@file", frame.as_bytes())]);
        post(&gateway, "/raw-data", &format!("{header}Idempotency-Key: k\r\n"), body).status
    };
    assert_eq!([send("one", 1), send("two", 1), send("one", 2)], [200, 200, 422]);
    gateway.flush();
    assert_eq!(day(&site, "m"), "m,2013-04-26T21:36:52,1\r\n");
}
