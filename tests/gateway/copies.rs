//! A journal or root that has been copied, as by a backup or a cloned machine.

use std::fs;
use std::process::Command;

use crate::support::{Gateway, Site, eventually, files};

fn copy(site: &Site, from: &str, to: &str) {
    assert!(
        Command::new("cp")
            .arg("-a")
            .args([site.path(from), site.path(to)])
            .status()
            .unwrap()
            .success()
    );
}

pub fn frames(values: &str) -> String {
    values.split(' ').map(|value| format!("a,2013-04-26T00:00:00,{value}\r\n")).collect()
}

pub const PATH: &str = "a/20130426/raw.dat";

#[test]
fn a_copy_does_not_start_beside_its_original_or_behind_it() {
    let site = Site::new("");
    let first = site.start();
    first.send(frames("1"));
    first.flush();
    copy(&site, "data/journal", "copy");
    let refused =
        || site.fail(&["serve", "--journal-dir", "copy"]).contains("another copy of this journal");
    assert!(refused());
    first.send(frames("2"));
    first.stop();
    assert!(refused() && site.fail(&["check", "--journal-dir", "copy"]).contains("journal adopt"));
    assert_eq!(site.read(PATH), frames("1 2"));
}

#[test]
fn a_journal_that_is_moved_takes_over_and_shuts_out_the_one_left_behind() {
    let site = Site::new("flush_interval = '1h'");
    let first = site.start();
    first.send(frames("1"));
    first.kill();
    copy(&site, "data/journal", "moved");
    let second = Gateway::start(site.command(&["serve", "--journal-dir", "moved"]));
    second.send(frames("2"));
    second.stop();
    assert!(site.fail(&["serve"]).contains("another copy of this journal"));
    assert_eq!(site.read(PATH), frames("1 2"));
}

#[test]
fn an_older_journal_is_adopted_without_doubling_what_was_delivered_since() {
    // The original gets none, some or all of the backup's pending lines into the file.
    for obstacle in [false, true] {
        let site = Site::new("flush_interval = '1h'");
        let gateway = site.start();
        gateway.send(frames("1"));
        gateway.flush();
        gateway.send(frames("2 2 3") + "b,2013-04-26T00:00:00,1");
        copy(&site, "data/journal", "backup");
        if obstacle {
            fs::create_dir_all(site.path("data/raw/b/20130426/raw.dat")).unwrap();
        }
        gateway.send(frames("4"));
        gateway.stop();
        fs::remove_dir_all(site.path("data/journal")).unwrap();
        if obstacle {
            fs::remove_dir(site.path("data/raw/b/20130426/raw.dat")).unwrap();
        }

        site.configure("journal_dir = 'backup'");
        assert!(site.run(&["journal", "adopt"]).contains("will not be delivered again"));
        let gateway = site.start();
        gateway.send(frames("2 5"));
        gateway.flush();
        assert_eq!(site.read(PATH), frames("1 2 2 3 4 2 5"));
        assert_eq!(site.read("b/20130426/raw.dat"), "b,2013-04-26T00:00:00,1\r\n");
    }
}

#[test]
fn a_backup_of_journal_and_root_together_runs_at_another_path() {
    let site = Site::new("flush_interval = '1h'");
    let gateway = site.start();
    gateway.send(frames("1"));
    gateway.flush();
    gateway.send(frames("2"));
    gateway.kill();
    copy(&site, "data", "restored");
    let restored = Gateway::start(site.command(&[
        "serve",
        "--root",
        "restored/raw",
        "--journal-dir",
        "restored/journal",
    ]));
    restored.send(frames("3"));
    restored.flush();
    assert_eq!(files(&site.path("restored/raw"))[PATH], frames("1 2 3"));
    assert_eq!(site.read(PATH), frames("1"));
}

#[test]
fn a_root_that_is_older_than_its_journal_is_an_outage_until_it_is_adopted() {
    let site = Site::new("");
    let gateway = site.start();
    for (value, keep_copy) in [("1", true), ("2", false)] {
        gateway.send(frames(value));
        gateway.flush();
        if keep_copy {
            copy(&site, "data/raw", "old");
        }
    }
    fs::rename(site.path("data/raw"), site.path("new")).unwrap();
    fs::rename(site.path("old"), site.path("data/raw")).unwrap();
    gateway.send(frames("3"));
    eventually("the status says why", 20, || {
        gateway.status()["stores"][0]["error"].to_string().contains("an older copy")
    });
    gateway.kill();
    site.run(&["journal", "adopt"]);
    site.run(&["journal", "drain"]);
    assert_eq!(site.read(PATH), frames("1 3"));
}

#[test]
fn a_backup_that_is_copied_over_the_live_directory_delivers_what_it_had_pending() {
    let site = Site::new("flush_interval = '1h'");
    let gateway = site.start();
    gateway.send(frames("1"));
    gateway.flush();
    gateway.send(frames("2 3"));
    gateway.kill();
    copy(&site, "data", "backup");
    // The second run's baton says that 2 and 3 are delivered, and the restore leaves it in place.
    for _ in 0..2 {
        let gateway = site.start();
        gateway.flush();
        gateway.stop();
    }
    copy(&site, "backup/.", "data");
    assert_eq!(site.read(PATH), frames("1"));
    assert!(site.fail(&["serve"]).contains("journal adopt"));
    site.run(&["journal", "adopt"]);
    site.start().flush();
    assert_eq!(site.read(PATH), frames("1 2 3"));
}

#[test]
fn an_older_journal_doubles_nothing_in_a_root_that_was_renamed_since() {
    let site = Site::new("flush_interval = '1h'");
    site.start().send(frames("1 2"));
    copy(&site, "data/journal", "backup");
    site.start().stop();
    fs::rename(site.path("data/raw"), site.path("new")).unwrap();
    site.configure("root = 'new'");
    let gateway = site.start();
    gateway.send(frames("3"));
    gateway.stop();
    fs::remove_dir_all(site.path("data/journal")).unwrap();
    copy(&site, "backup", "data/journal");

    let refusal = site.fail(&["serve"]);
    assert!(refusal.contains("the journal is older than the root"), "{refusal}");
    site.run(&["journal", "adopt"]);
    let gateway = site.start();
    gateway.send(frames("4"));
    gateway.flush();
    assert_eq!(files(&site.path("new"))[PATH], frames("1 2 3 4"));
    assert!(!site.path("data/raw").exists());
}

#[test]
fn a_copy_of_journal_and_root_runs_beside_its_original() {
    let site = Site::new("");
    let gateway = site.start();
    gateway.send(frames("1"));
    gateway.stop();
    copy(&site, "data", "drill");
    let original = site.start();
    let flags = ["serve", "--root", "drill/raw", "--journal-dir", "drill/journal"];
    let drill = Gateway::start(site.command(&flags));
    for (gateway, value) in [(&original, "2"), (&drill, "3")] {
        gateway.send(frames(value));
        gateway.flush();
    }
    assert_eq!(site.read(PATH), frames("1 2"));
    assert_eq!(files(&site.path("drill/raw"))[PATH], frames("1 3"));
}
