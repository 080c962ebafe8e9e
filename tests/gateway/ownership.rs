//! One writer for each file, however many gateways are started.

use crate::support::fleet::Load;
use crate::support::{FRAME, FRAME_PATH, Gateway, Site};

#[test]
fn a_second_gateway_on_the_same_journal_says_why_it_stops() {
    let site = Site::new("");
    let _first = site.start();
    for command in [&["serve", "--root", "other"][..], &["journal", "drain"]] {
        assert!(site.fail(command).contains("another metergate is using this journal"));
    }
    assert!(!site.path("other").exists());
}

#[test]
fn files_stay_with_their_journal_until_another_adopts_them() {
    let site = Site::new("");
    let first = site.start();
    first.send(FRAME);
    first.flush();
    let refusal = site.fail(&["serve", "--journal-dir", "second"]);
    assert!(refusal.contains("belong to another gateway") && refusal.contains("journal adopt"));

    // Even a mistaken hand-over leaves one writer: the first looks before each round.
    site.run(&["journal", "adopt", "--journal-dir", "second"]);
    first.send("late,2013-04-26T00:00:00,1");
    let second = Gateway::start(site.command(&["serve", "--journal-dir", "second"]));
    second.send(FRAME);
    second.flush();
    assert!(first.stop().contains("belong to another gateway"));
    assert_eq!(site.files(), [(FRAME_PATH.into(), format!("{FRAME}\r\n").repeat(2))].into());
}

#[test]
fn a_root_that_was_moved_is_still_ours() {
    let site = Site::new("");
    let gateway = site.start();
    gateway.send(FRAME);
    gateway.stop();
    std::fs::rename(site.path("data"), site.path("moved")).unwrap();
    site.configure("root = 'moved/raw'\njournal_dir = 'moved/journal'");
    let gateway = site.start();
    gateway.send(FRAME);
    gateway.flush();
    assert_eq!(
        crate::support::files(&site.path("moved/raw"))[FRAME_PATH],
        format!("{FRAME}\r\n").repeat(2)
    );
}

#[test]
fn named_instances_share_a_root() {
    let site = Site::new("flush_interval = '20ms'");
    let start =
        |name| Gateway::start(site.command(&["serve", "--instance", name, "--journal-dir", name]));
    let running =
        ["a", "b"].map(start).map(|gateway| (Load::default().start(gateway.listen), gateway));
    running.iter().for_each(|(fleet, _)| fleet.advance(5000));
    for ((fleet, gateway), name) in running.into_iter().zip(["a", "b"]) {
        let ledger = fleet.stop();
        gateway.post("a title");
        gateway.flush();
        let files = crate::support::files(&site.path("data/raw"));
        assert!(files.keys().any(|path| path.ends_with(&format!("/rejected.{name}.jsonl"))));
        let suffix = format!(".{name}.dat");
        let own = |(path, text): (String, _)| {
            Some((format!("{}.dat", path.strip_suffix(&suffix)?), text))
        };
        ledger.check(files.into_iter().filter_map(own).collect());
    }
}
