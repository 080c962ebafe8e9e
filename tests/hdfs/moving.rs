//! A root that gets another address or shape while frames are pending, and a journal that is copied.

use std::process::Command;

use crate::proxy::Proxy;
use crate::scene::{PATIENT, Script, await_store_error, deliver, settle};
use crate::support::Gateway;
use crate::support::hadoop::Cluster;

#[test]
#[ignore = "needs Hadoop: tests/run"]
fn pending_frames_follow_their_root_and_one_writer_has_it_at_a_time() {
    let (cluster, mut script) = (Cluster::start(&[]), Script::default());
    let proxy = Proxy::start(&cluster);
    let site = proxy.site(&cluster, "flush_interval = '1h'");
    let frames = |script: &mut Script| {
        (0..20).map(|id| script.frames(&format!("m{id}"), 300)).collect::<String>()
    };
    let leave_pending = |script: &mut Script| {
        let gateway = site.start();
        gateway.send(frames(script));
        gateway.flush();
        gateway.send(frames(script));
        gateway.kill();
    };
    leave_pending(&mut script);

    // The NameNode has another address, and nothing answers at the old one.
    drop(proxy);
    site.configure(&format!("root = '{}/raw'\nflush_interval = '1h'", cluster.url));
    leave_pending(&mut script);

    // The same files, under a root one level up.
    let template = "raw/{source}/{year}{month}{day}/raw.dat";
    site.configure(&format!("root = '{}/'\ntemplate = '{template}'\n{PATIENT}", cluster.url));
    let gateway = site.start();
    deliver(&gateway, frames(&mut script));
    script.check(&cluster);

    // A backup of the journal is started after its original has gone on.
    gateway.stop();
    site.configure(&format!("root = '{}/raw'\nflush_interval = '1h'", cluster.url));
    leave_pending(&mut script);
    assert!(
        Command::new("cp")
            .arg("-a")
            .args([site.path("data/journal"), site.path("backup")])
            .status()
            .unwrap()
            .success()
    );
    let gateway = site.start();
    settle(&gateway);
    let restored = Gateway::start(site.command(&["serve", "--journal-dir", "backup"]));
    restored.send(frames(&mut script));
    await_store_error(&restored, "another copy of this journal");
    gateway.stop();
    restored.kill();
    site.run(&["journal", "adopt", "--journal-dir", "backup"]);
    site.run(&["journal", "drain", "--journal-dir", "backup"]);
    script.check(&cluster);
}
