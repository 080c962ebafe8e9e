//! Whom a reject names as its sender behind a proxy.

use crate::support::http::{ask, request};
use crate::support::{Site, rejects};

/// The sender of a reject whose request had an `X-Forwarded-For` header for each of `lists`.
fn senders(config: &str, requests: &[&[&str]]) -> Vec<String> {
    let site = Site::new(config);
    let gateway = site.start();
    for lists in requests {
        let headers: String =
            lists.iter().map(|list| format!("X-Forwarded-For: {list}\r\n")).collect();
        assert_eq!(ask(gateway.listen, request("POST /raw-data", &headers, "bad")).status, 200);
    }
    gateway.flush();
    rejects(&site.files()).iter().map(|reject| reject["sender"].as_str().unwrap().into()).collect()
}

#[test]
fn the_sender_is_the_last_address_that_is_not_a_trusted_proxy() {
    let cases: [(&[&str], &str); 8] = [
        (&[], "127.0.0.1"),
        (&["192.0.2.1"], "192.0.2.1"),
        (&["192.0.2.9, 192.0.2.1,10.1.2.3"], "192.0.2.1"),
        (&["192.0.2.9", "é, 192.0.2.1:4711", "::ffff:10.0.0.1"], "192.0.2.1"),
        (&["[2001:db8::1]:80, fd00::1"], "2001:db8::1"),
        (&["192.0.2.9, unknown"], "127.0.0.1"),
        (&["<script>"], "127.0.0.1"),
        (&["10.0.0.1"], "127.0.0.1"),
    ];
    let config = "trusted_proxies = ['127.0.0.1', '10.0.0.0/8', 'fd00::/8']";
    assert_eq!(senders(config, &cases.map(|case| case.0)), cases.map(|case| case.1));
}

#[test]
fn the_header_is_ignored_from_anyone_else() {
    for config in ["", "trusted_proxies = ['10.0.0.0/8']"] {
        assert_eq!(senders(config, &[&["192.0.2.1"]]), ["127.0.0.1"]);
    }
}
