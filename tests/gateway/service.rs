//! What systemd sees: a real notify socket, and a listening socket that outlives the process.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use crate::support::fleet::Load;
use crate::support::{FRAME, Gateway, Site};

/// Starts a gateway as socket activation does, with `socket` as descriptor 3.
fn activate(site: &mut Site, socket: &TcpListener) -> std::process::Command {
    site.prelude = "exec 3<&0 </dev/null; export LISTEN_FDS=1 LISTEN_PID=$$".into();
    let mut command = site.command(&["serve"]);
    command.stdin(OwnedFd::from(socket.try_clone().unwrap()));
    command
}

#[test]
fn a_restart_under_load_refuses_nothing_and_loses_no_request() {
    let (mut site, socket) = (Site::new(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let load = Load { connections: 16, pause: Duration::ZERO, ..Load::default() };
    let fleet = load.start(socket.local_addr().unwrap());
    for _ in 0..5 {
        let gateway = Gateway::start(activate(&mut site, &socket));
        fleet.advance(5000);
        gateway.stop();
    }
    let gateway = Gateway::start(activate(&mut site, &socket));
    let ledger = fleet.stop();
    gateway.flush();
    assert_eq!((ledger.refused(), ledger.unanswered()), (0, 0));
    ledger.check(site.files());
}

#[test]
fn it_tells_systemd_how_it_is_and_takes_credentials_from_it() {
    let mut site = Site::new("tokens_file = 'credential:tokens'\nanonymous = true");
    std::fs::write(site.path("metergate_tokens"), crate::access::TOKEN).unwrap();
    let socket = UnixDatagram::bind(site.path("notify")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    let path = |name| site.path(name).display().to_string();
    let env = [
        ("NOTIFY_SOCKET", path("notify")),
        ("CREDENTIALS_DIRECTORY", path("")),
        ("WATCHDOG_USEC", "300000".into()),
    ];
    site.env.extend(env.map(|(name, value)| (name.into(), value)));
    site.prelude = "export WATCHDOG_PID=$$".into();
    let hear = |wanted: &str| {
        let mut message = [0; 1024];
        let heard = |_| {
            socket
                .recv(&mut message)
                .map(|len| message[..len].starts_with(wanted.as_bytes()))
                .unwrap()
        };
        assert!((0..500).any(heard), "{wanted}");
    };
    let gateway = site.start();
    hear("READY=1");
    gateway.send(FRAME);
    ["WATCHDOG=1", "STATUS=healthy; 1 accepted", "WATCHDOG=1"].into_iter().for_each(hear);
    gateway.signal(rustix::process::Signal::TERM);
    hear("STOPPING=1");
}

#[test]
fn check_fails_on_credentials_over_systemds_limit_and_its_remedy_works() {
    let mut site = Site::new("tokens_file = 'credential:tokens'");
    let dir = site.path("credentials");
    std::fs::create_dir(&dir).unwrap();
    site.env.push(("CREDENTIALS_DIRECTORY".into(), dir.display().to_string()));
    let tokens: String = (0..20_000).map(|meter| format!("{meter:032} M{meter:06}\n")).collect();
    std::fs::write(dir.join("metergate_tokens"), tokens).unwrap();
    assert!(site.run(&["check"]).contains("ok    credentials: "));

    // Neither file is over the limit alone, and the config does not name this one.
    std::fs::write(dir.join("metergate_old"), vec![b'#'; 300_000]).unwrap();
    let report = site.fail(&["check"]);
    for wanted in ["FAIL  credentials: ", "holds 1120029 bytes", "metergate_tokens (", "0400"] {
        assert!(report.contains(wanted), "{report}");
    }

    std::fs::rename(dir.join("metergate_tokens"), site.path("tokens")).unwrap();
    site.configure("tokens_file = 'tokens'");
    assert!(site.run(&["check"]).contains("ok    credentials: "));
}
