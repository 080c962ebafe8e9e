//! Where settings come from, and how wrong ones are refused.

use crate::support::{FRAME, FRAME_PATH, Gateway, Site};

#[test]
fn it_runs_with_no_config_file() {
    let site = Site::new("never read");
    let mut command = site.command(&["serve"]);
    command.env_remove("METERGATE_CONFIG");
    let gateway = Gateway::start(command);
    gateway.send(FRAME);
    gateway.flush();
    assert_eq!(site.read(FRAME_PATH), format!("{FRAME}\r\n"));
}

#[test]
fn flags_override_variables_which_override_the_file() {
    let mut site = Site::new("shards = 1\nroot = 'file'\njournal_dir = 'file-journal'");
    site.env =
        vec![("METERGATE_SHARDS".into(), "2".into()), ("METERGATE_ROOT".into(), "variable".into())];
    let status = Gateway::start(site.command(&["serve", "--shards", "3"])).status();
    assert_eq!(status["shard_queues"].as_array().unwrap().len(), 3);
    assert!(status["stores"][0]["root"].as_str().unwrap().ends_with("/variable"));
    assert!(site.path("file-journal").exists());
}

#[test]
fn start_up_errors_name_the_setting() {
    let site = Site::new("shards = 2\n\nflush_intreval = '1s'");
    assert!(site.fail(&["serve"]).contains("config.toml, line 3: flush_intreval"));
    site.configure("");
    assert!(site.fail(&["serve", "--shards", "0"]).contains("--shards"));
    assert!(site.fail(&["serve", "--journal-dir", "config.toml/x"]).contains("journal_dir"));
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert!(site.fail(&["serve", "--listen", &address]).contains(&format!("listen {address}")));
}
