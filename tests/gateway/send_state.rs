//! `metergate send` stores each line once, however it or the gateway is stopped.

use std::fs;
use std::io::Read;
use std::net::{Shutdown, TcpListener, TcpStream};

use rustix::process::Signal;

use crate::copies::{PATH, frames};
use crate::send::send;
use crate::support::{Gateway, Site, sleep_ms};

#[test]
fn signals_to_sender_and_gateway_double_nothing() {
    let lines = |row: fn(usize) -> String| (0..400_000).map(row).collect::<String>();
    let want = lines(|value| frames(&value.to_string()));
    let table = "v,t\n".to_owned() + &lines(|value| format!("{value},2013-04-26 00:00\n"));
    for (path, flags, text) in [
        ("raw-data", "", &want),
        ("raw-data", " --source a --time t --value v", &table),
        ("table", "", &table),
    ] {
        let site = Site::new("[[stream]]\nname = 'table'\nsource = 'a'\ntime = 't'\nvalues = 'v'");
        fs::write(site.path("in"), text).unwrap();
        let (mut gateway, mut random) = (site.start(), fastrand::Rng::with_seed(3));
        for turn in 0..20 {
            let command =
                format!("send --url http://{}/{path} --state state in{flags}", gateway.listen);
            let mut sender = Gateway::spawn(site.command(&command.split(' ').collect::<Vec<_>>()));
            sleep_ms(random.u64(..40) + 5 * turn);
            if turn % 4 == 3 {
                gateway.kill();
                gateway = site.start();
            }
            sender.signal([Signal::TERM, Signal::KILL][random.usize(..2)]);
            sender.wait();
        }
        send(&site, &gateway, &format!("/{path}"), &format!("--state state in{flags}"));
        assert!(site.read(PATH) == want, "{path}{flags}");
    }
}

/// Passes each connection on to `gateway`, and hangs up in place of the first reply to a POST.
fn swallow_first_reply(gateway: &Gateway) -> String {
    let (listener, upstream) = (TcpListener::bind("127.0.0.1:0").unwrap(), gateway.listen);
    let url = format!("http://{}/raw-data", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut swallowed = false;
        for mut client in listener.incoming().take(4).flatten() {
            let mut server = TcpStream::connect(upstream).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || {
                std::io::copy(&mut from, &mut to).map(|_| to.shutdown(Shutdown::Both))
            });
            let mut reply = [0; 4096];
            while let Ok(len @ 1..) = server.read(&mut reply) {
                if String::from_utf8_lossy(&reply[..len]).contains("accepted")
                    && !std::mem::replace(&mut swallowed, true)
                {
                    break;
                }
                std::io::Write::write_all(&mut client, &reply[..len]).unwrap();
            }
            let _ = client.shutdown(Shutdown::Both);
        }
    });
    url
}

#[test]
fn a_piece_whose_answer_is_lost_is_stored_once() {
    let site = Site::new("");
    let gateway = site.start();
    fs::write(site.path("in"), frames("1")).unwrap();
    site.run(&["send", "--url", &swallow_first_reply(&gateway), "in"]);

    // This run gives up, and the file has grown by the time that the next one asks.
    fs::write(site.path("in"), frames("2")).unwrap();
    site.fail(&[
        "send",
        "--url",
        &swallow_first_reply(&gateway),
        "--patience",
        "0s",
        "--state",
        "state",
        "in",
    ]);
    fs::write(site.path("in"), frames("2 3")).unwrap();
    gateway.stop();
    assert!(send(&site, &site.start(), "/raw-data", "--state state in").contains("sent 1 frames"));
    assert_eq!(site.read(PATH), frames("1 2 3"));
}

#[test]
fn corrected_flags_store_exactly_the_lines_that_were_rejected() {
    let site = Site::new("");
    let gateway = site.start();
    let row = |value: usize| {
        format!(
            "{};{value}\n",
            if value % 3 == 1 { "26.04.2013 00:00" } else { "2013-04-26 00:00" }
        )
    };
    fs::write(
        site.path("in"),
        "Title\nt;v\n".to_owned() + &(0..90_000).map(row).collect::<String>(),
    )
    .unwrap();
    let run = |flags| {
        send(
            &site,
            &gateway,
            "/raw-data",
            &format!("--state state --source a --time t --value v {flags}"),
        )
    };
    assert!(run("in").contains("sent 60000 frames; 30001 lines rejected"));
    assert!(run("in").contains("sent 0 frames; 30001 lines rejected"));
    fs::rename(site.path("in"), site.path("renamed")).unwrap();
    assert!(run("--date-order dmy renamed").contains("sent 30000 frames; 1 lines rejected"));
    assert!(run("--date-order dmy renamed").contains("sent 0 frames; 1 lines rejected"));
    let (late, early): (Vec<_>, Vec<_>) = (0..90_000).partition(|value| value % 3 == 1);
    assert!(
        site.read(PATH)
            == early
                .iter()
                .chain(&late)
                .map(|value| frames(&value.to_string()))
                .collect::<String>()
    );
}

#[test]
fn the_state_grows_by_the_same_for_each_file_and_is_never_written_again() {
    let site = Site::new("");
    let gateway = site.start();
    let mut before = Vec::new();
    for count in [300, 600, 600] {
        let names: Vec<_> = (0..count).map(|number| number.to_string()).collect();
        names.iter().for_each(|name| fs::write(site.path(name), frames(name)).unwrap());
        send(&site, &gateway, "/raw-data", &format!("--state state {}", names.join(" ")));
        let state = fs::read(site.path("state")).unwrap();
        assert!(state.starts_with(&before) && state.len() < 500 * count, "{} bytes", state.len());
        assert_eq!(site.read(PATH), frames(&names.join(" ")));
        before = state;
    }
}

#[test]
fn an_older_copy_of_the_state_is_refused() {
    let site = Site::new("");
    let gateway = site.start();
    for values in ["1", "1 2", "1 2 3"] {
        fs::write(site.path("in"), frames(values)).unwrap();
        send(&site, &gateway, "/raw-data", "--state state in");
        if values == "1" {
            fs::copy(site.path("state"), site.path("old")).unwrap();
        }
    }
    let url = format!("http://{}/raw-data", gateway.listen);
    assert!(site.fail(&["send", "--url", &url, "--state", "old", "in"]).contains("an older copy"));
}

/// `state-1.json` is what format 1 saved after sending the values 1 and 2. It is never made again.
#[test]
fn a_state_of_version_1_goes_on_where_it_was() {
    let site = Site::new("");
    let gateway = site.start();
    fs::write(site.path("state"), include_str!("state-1.json")).unwrap();
    for values in ["1 2 3", "1 2 3 4"] {
        fs::write(site.path("in"), frames(values)).unwrap();
        send(&site, &gateway, "/raw-data", "--state state in");
    }
    assert_eq!(site.read(PATH), frames("3 4"));
}
