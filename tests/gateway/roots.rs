//! A root that changes its address or its shape, vanishes, or is down beside one that works.

use std::fs;

use crate::copies::{PATH, frames};
use crate::streams::post;
use crate::support::{Gateway, Site, eventually, files};

const NESTED: &str =
    "root = 'data'\njournal_dir = 'journal'\ntemplate = 'raw/{source}/{year}{month}{day}/raw.dat'";

pub fn store_error(gateway: &Gateway, words: &str) {
    eventually(words, 30, || gateway.status()["stores"].to_string().contains(words));
}

fn rename(site: &Site, from: &str, to: &str) {
    fs::rename(site.path(from), site.path(to)).unwrap();
}

fn start_at(site: &Site, root: &str) -> Gateway {
    site.configure(&format!("flush_interval = '1h'\nroot = '{root}'"));
    site.start()
}

/// Leaves 1 delivered and 2 pending.
fn site_with_pending(config: &str) -> Site {
    let site = Site::new(&format!("flush_interval = '1h'\n{config}"));
    let gateway = site.start();
    gateway.send(frames("1"));
    gateway.flush();
    gateway.send(frames("2"));
    site
}

#[test]
fn overlapping_roots_take_turns_oldest_first() {
    let plain = "journal_dir = 'journal'";
    for (before, after) in [(plain, NESTED), (NESTED, plain)] {
        // The older lines cannot be delivered at first, so the newer ones would overtake them.
        let site = site_with_pending(before);
        let (file, aside) = (site.path("data/raw").join(PATH), site.path("aside"));
        fs::rename(&file, &aside).unwrap();
        fs::create_dir(&file).unwrap();
        site.configure(after);
        let gateway = site.start();
        gateway.send(frames("3"));
        store_error(&gateway, "waiting for the older lines");
        gateway.kill();
        fs::remove_dir(&file).unwrap();
        fs::rename(&aside, &file).unwrap();
        site.start().flush();
        assert_eq!(site.read(PATH), frames("1 2 3"));
    }
}

#[test]
fn a_template_may_not_lead_into_another_gateways_root() {
    let site = site_with_pending("");
    site.configure(NESTED);
    assert!(site.fail(&["serve"]).contains("raw: these files belong to another gateway"));
    site.run(&["journal", "adopt"]);
    site.start().send(frames("3"));
    site.configure("");
    store_error(&site.start(), "the root has vanished");
}

#[test]
fn a_renamed_root_gets_its_pending_frames_at_the_next_start() {
    for link in [true, false] {
        let site = site_with_pending("");
        fs::rename(site.path("data/raw"), site.path("new")).unwrap();
        if link {
            std::os::unix::fs::symlink(site.path("new"), site.path("data/raw")).unwrap();
        }
        site.configure("root = 'new'");
        let gateway = site.start();
        gateway.send(frames("3"));
        gateway.flush();
        assert_eq!(files(&site.path("new"))[PATH], frames("1 2 3"));
        assert_eq!(site.path("data/raw").exists(), link);
    }
}

const STUCK: &str = "b/20130426/raw.dat";

/// Leaves the root at B, with 1 delivered and a stuck file from its time as A, and 2 waiting.
fn site_renamed_with_a_stuck_file() -> Site {
    let site = Site::new("root = 'A'\nflush_interval = '20ms'");
    let gateway = site.start();
    fs::create_dir_all(site.path("A").join(STUCK)).unwrap();
    gateway.send(frames("1") + "b,2013-04-26T00:00:00,1");
    eventually("one file is stuck", 30, || {
        let status = gateway.status();
        status["stored"] == 1 && status["stuck_files"] == 1
    });
    gateway.kill();
    rename(&site, "A", "B");
    let gateway = start_at(&site, "B");
    gateway.send(frames("2"));
    store_error(&gateway, "waiting for the older lines");
    site
}

#[test]
fn a_root_that_is_renamed_twice_is_not_made_again_at_its_second_address() {
    let site = site_renamed_with_a_stuck_file();
    rename(&site, "B", "C");
    let gateway = start_at(&site, "C");
    gateway.send(frames("3"));
    fs::remove_dir(site.path("C").join(STUCK)).unwrap();
    gateway.flush();
    assert_eq!(files(&site.path("C"))[PATH], frames("1 2 3"));
    assert_eq!(files(&site.path("C"))[STUCK], "b,2013-04-26T00:00:00,1\r\n");
    assert!(!site.path("A").exists() && !site.path("B").exists());
}

#[test]
fn a_root_that_is_renamed_back_is_drained_first() {
    let site = site_renamed_with_a_stuck_file();
    rename(&site, "B", "A");
    site.configure("root = 'A'");
    assert!(site.fail(&["serve"]).contains("run `metergate journal drain` first"));
    fs::remove_dir(site.path("A").join(STUCK)).unwrap();
    site.run(&["journal", "drain", "--patience", "20s"]);
    let gateway = site.start();
    gateway.send(frames("3"));
    gateway.flush();
    assert_eq!(files(&site.path("A"))[PATH], frames("1 2 3"));
    assert!(!site.path("B").exists());
}

#[test]
fn two_addresses_that_were_used_during_an_outage_do_not_wait_for_each_other() {
    // The outage ends before the return to A or after it, and a drain or the gateway delivers.
    for (ends_early, drain) in [(true, true), (true, false), (false, true), (false, false)] {
        let site = Site::new("");
        let gateway = start_at(&site, "A");
        gateway.send(frames("1"));
        gateway.stop();
        std::os::unix::fs::symlink(site.path("A"), site.path("B")).unwrap();
        let marker = "A/_metergate/owner.json";
        rename(&site, marker, "aside");
        fs::create_dir(site.path(marker)).unwrap();
        let end_outage = || {
            fs::remove_dir(site.path(marker)).unwrap();
            rename(&site, "aside", marker);
        };
        start_at(&site, "B").send(frames("2"));
        ends_early.then(end_outage);
        let gateway = start_at(&site, "A");
        gateway.send(frames("3"));
        let gateway = (!drain).then_some(gateway);
        (!ends_early).then(end_outage);
        match gateway {
            Some(gateway) => gateway.flush(),
            None => drop(site.run(&["journal", "drain", "--patience", "20s"])),
        }
        assert_eq!(files(&site.path("A"))[PATH], frames("1 2 3"), "{ends_early} {drain}");
    }
}

#[test]
fn changing_back_from_an_overlapping_root_needs_a_drain() {
    let plain = "journal_dir = 'journal'\nflush_interval = '1h'";
    let site = Site::new(plain);
    let gateway = site.start();
    gateway.send(frames("0"));
    gateway.flush();
    gateway.send(frames("1"));
    gateway.kill();
    rename(&site, "data/raw/_metergate", "aside");
    site.configure(NESTED);
    let gateway = site.start();
    gateway.send(frames("2"));
    store_error(&gateway, "waiting for the older lines");
    gateway.kill();
    rename(&site, "aside", "data/raw/_metergate");
    site.configure(plain);
    assert!(site.fail(&["serve"]).contains("run `metergate journal drain` first"));
    site.run(&["journal", "drain", "--patience", "20s"]);
    let gateway = site.start();
    gateway.send(frames("3"));
    gateway.flush();
    assert_eq!(site.read(PATH), frames("0 1 2 3"));
}

#[test]
fn a_vanished_root_that_left_the_config_is_redirected_and_can_be_taken_up_again() {
    let site = site_with_pending("root = 'A'");
    rename(&site, "A", "aside");
    let gateway = start_at(&site, "B");
    store_error(&gateway, "`metergate journal redirect OLD_ROOT`");
    gateway.kill();
    site.run(&["journal", "redirect", "A"]);
    let heading =
        format!("for {}, redirected from {}\n", site.path("B").display(), site.path("A").display());
    assert!(site.run(&["journal", "inspect"]).contains(&heading));
    site.run(&["journal", "drain"]);

    rename(&site, "aside", "A");
    site.configure("root = 'A'");
    assert!(site.fail(&["serve"]).contains("redirected to another root"));
    site.run(&["journal", "adopt"]);
    let gateway = site.start();
    gateway.send(frames("3"));
    gateway.flush();
    assert_eq!(files(&site.path("A"))[PATH], frames("1 3"));
    assert_eq!(files(&site.path("B"))[PATH], frames("2"));
}

#[test]
fn frames_for_a_root_that_never_answered_are_redirected() {
    let wrong = "hdfs://127.0.0.1:1/raw";
    let site = Site::new(&format!("root = '{wrong}'"));
    site.start().send(frames("1"));
    site.configure("");
    let gateway = site.start();
    gateway.send(frames("2"));
    eventually("the new root works", 30, || gateway.status()["stored"] == 1);
    gateway.kill();
    assert!(site.fail(&["journal", "redirect", "elsewhere"]).contains("nothing is pending"));
    site.run(&["journal", "redirect", wrong]);
    let gateway = site.start();
    gateway.send(frames("3"));
    gateway.flush();
    assert_eq!(site.read(PATH), frames("2 1 3"));
    gateway.stop();
    assert!(!site.run(&["journal", "inspect"]).contains("hdfs:"));
}

#[test]
fn a_vanished_root_is_an_outage_until_it_returns_or_is_adopted() {
    let site = Site::new("flush_interval = '20ms'");
    let gateway = site.start();
    gateway.send(frames("1"));
    gateway.flush();
    // An unmounted volume leaves its empty mount point.
    fs::rename(site.path("data/raw"), site.path("volume")).unwrap();
    fs::create_dir(site.path("data/raw")).unwrap();
    gateway.send(frames("2"));
    store_error(&gateway, "the root has vanished");
    gateway.kill();
    let gateway = site.start();
    store_error(&gateway, "the root has vanished");
    assert!(site.fail(&["check"]).contains("the root has vanished"));
    fs::rename(site.path("volume"), site.path("data/raw")).unwrap();
    gateway.flush();
    assert_eq!(site.read(PATH), frames("1 2"));

    fs::remove_dir_all(site.path("data/raw")).unwrap();
    gateway.send(frames("3"));
    store_error(&gateway, "the root has vanished");
    gateway.kill();
    assert!(!site.path("data/raw").exists());
    site.run(&["journal", "adopt"]);
    site.start().flush();
    assert_eq!(site.read(PATH), frames("3"));
}

#[test]
fn a_file_that_another_program_changed_is_logged_and_counted() {
    let site = Site::new("");
    let gateway = site.start();
    for (value, changed) in [("1", 0), ("2", 0), ("3", 1)] {
        if changed > 0 {
            fs::write(site.path("data/raw").join(PATH), frames("9")).unwrap();
        }
        gateway.send(frames(value));
        gateway.flush();
        assert_eq!(gateway.status()["stores"][0]["files_changed"], changed);
    }
    assert!(
        gateway.log().contains(&format!("{PATH}: another program changed it from 50 to 25 bytes"))
    );
    assert!(gateway.get("/metrics").body.contains("/data/raw\"} 1\n"));
    assert_eq!(site.read(PATH), frames("9 3"));
}

#[test]
fn a_dead_root_leaves_the_others_their_share_of_the_journal() {
    let stream = "[[stream]]\nname = 'dead'\nroot = 'hdfs://127.0.0.1:1/raw'";
    let site = Site::new(&format!("journal_limit = '1 MiB'\nflush_interval = '10ms'\n{stream}"));
    let gateway = site.start();
    for body in [frames("1").repeat(1000), frames("1")] {
        assert!((0..5000).any(|_| post(&gateway, "/dead", &body).status == 503));
    }
    (0..20).for_each(|_| {
        gateway.send(frames("1").repeat(2000));
        eventually("it is stored", 30, || gateway.status()["stores"][0]["pending"] == 0);
    });
    let status = gateway.status();
    assert_eq!(status["stores"][1]["refusing"], "the journal is full");
    assert!(status["journal"]["bytes"].as_u64() <= Some(1 << 20));
    assert_eq!(gateway.get("/readyz").status, 200);
}
