//! Regression tests, each written out as steps, because a seed's meaning changes with the code.

use crate::disk::{Faults, JOURNAL};
use crate::retrying::RetryingSender;
use crate::world::{LOG, World};
use metergate::journal::Class;
use metergate::journal::record::{Batch, Lines, Target};
use std::sync::{Arc, Barrier};
use std::time::Duration;

/// A running gateway that has parked one line for source 0, and the position after that line.
fn one_parked(seed: u64) -> (World, u64) {
    let mut world = World::new(seed, 2);
    assert!(world.start());
    world.disk.state().faults.broken = Some(world.accounts[0].location.clone());
    let end = world.append(&[0]).unwrap();
    world.work();
    assert_eq!(world.report().stuck_count, 1);
    world.disk.state().faults.broken = None;
    (world, end)
}

fn is_set_aside(world: &World, text: &[u8]) -> bool {
    let disk = world.disk.state();
    disk.files().any(|path| path.contains("/damaged/") && disk.durable(path).starts_with(text))
}

#[test]
fn a_full_disk_drains_a_parked_file_and_the_lines_behind_it() {
    let (mut world, _) = one_parked(0);
    world.append(&[0]).unwrap();
    world.disk.state().faults.full = Some((JOURNAL, 0));
    world.drain(None);
}

#[test]
fn a_round_with_too_many_slow_files_ends_when_they_answer() {
    let mut world = World::new(0, 1);
    world.limits.parked_files = 0;
    assert!(world.start());
    world.append(&[0]).unwrap();
    world.disk.state().faults.hung = Some(world.accounts[0].path.clone());
    assert!(world.runner().deliver().is_err());
    world.finish();
}

#[test]
fn a_failure_to_park_leaves_no_piece() {
    let mut world = World::new(0, 1);
    assert!(world.start());
    world.append(&[0]).unwrap();
    let broken = Some(world.accounts[0].location.clone());
    world.disk.state().faults = Faults { broken, full: Some((JOURNAL, 5)), ..Faults::default() };
    assert!(world.runner().deliver().is_err());
    world.finish();
}

#[test]
fn a_new_log_takes_no_frame_without_its_reserve() {
    let mut world = World::new(0, 1);
    world.disk.state().faults.full = Some((JOURNAL, 1000));
    assert!(!world.start());
    world.finish();
}

#[test]
fn crashes_in_the_first_start_leave_no_file_and_report_no_damage() {
    for seed in 0..600 {
        let mut world = World::new(seed, 1);
        for _ in 0..3 {
            world.disk.state().faults.crash_after = Some(world.rng.u32(..40));
            if world.start() {
                world.work();
            }
            if seed % 2 == 0 { world.kill() } else { world.cut_power() }
        }
        world.scarred = false;
        world.finish();
    }
}

#[test]
fn parked_lines_outlive_a_removed_checkpoint_and_a_crash_in_the_next_start() {
    for calls in 0..40 {
        let (mut world, end) = one_parked(calls.into());
        world.kill();
        (world.wrecked, world.scarred) = (true, true);
        for copy in ["a", "b"] {
            world.disk.state().take(&format!("{LOG}/checkpoint.{copy}"));
        }
        world.accounts[0].lose(end);
        world.disk.state().faults.crash_after = Some(calls);
        world.start();
        world.kill();
        world.finish();
        let piece = format!("{}\n0,", world.accounts[0].path);
        let disk = world.disk.state();
        let kept = disk.files().any(|path| disk.cached(path).starts_with(piece.as_bytes()));
        assert!(kept, "after {calls} calls");
    }
}

#[test]
fn a_damaged_piece_is_set_aside_and_counted() {
    let (mut world, end) = one_parked(0);
    let path = world.accounts[0].path.clone();
    world.disk.state().inode(&format!("{LOG}/parked/0")).unwrap().write(path.len() + 1, b"?");
    world.accounts[0].lose(end);
    world.scarred = true;
    world.finish();
    let report = world.report();
    assert_eq!((report.damage, report.lost), (1, 1));
    assert!(is_set_aside(&world, path.as_bytes()));
}

#[test]
fn a_synced_reply_is_refused_exactly_if_a_failed_sync_destroyed_its_record() {
    let mut outcomes = [0, 0];
    for seed in 0..100 {
        let mut world = World::new(seed, 1);
        assert!(world.start());
        world.work();
        let (log, end) = (world.runner().log().clone(), world.append(&[0]).unwrap());
        world.disk.state().faults = Faults { sync_errors: 1000, evict: true, ..Faults::default() };
        assert!(log.sync().is_err());
        world.disk.state().faults = Faults::default();
        log.sync().unwrap();
        let kept = log.check_synced(0..end).is_ok();
        world.finish();
        let lines = world
            .disk
            .state()
            .durable(&world.accounts[0].location)
            .split(|&byte| byte == b'\n')
            .count()
            - 1;
        // Finishing adds a line of its own.
        assert_eq!(lines, 1 + usize::from(kept), "seed {seed}");
        outcomes[usize::from(kept)] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 10), "{outcomes:?}");
}

#[test]
fn a_key_needs_no_new_room_for_its_segment_to_be_freed() {
    let mut world = World::new(0, 1);
    assert!(world.start());
    let mut sender = RetryingSender::new(0);
    (0..2).for_each(|_| sender.attempt(&mut world));
    world.disk.state().faults.full = Some((JOURNAL, 0));
    world.drain(None);
    assert!(world.files().list().unwrap().is_empty());
}

#[test]
fn a_meter_does_not_wait_for_a_bulk_write() {
    let mut world = World::new(0, 2);
    assert!(world.start());
    let (log, barrier) = (world.runner().log().clone(), Arc::new(Barrier::new(2)));
    world.disk.state().faults.large_write = Some(barrier.clone());
    let append = |class, bytes| {
        let mut batch = Batch::default();
        batch.push(&Target { path: b"a/b", key: 0..1 }, Lines::FRAME, &vec![b'\n'; bytes]);
        log.append(&mut batch, class, 0).unwrap()
    };
    std::thread::scope(|scope| {
        let bulk = scope.spawn(|| append(Class::Bulk, 2 << 20));
        barrier.wait();
        let (sender, answered) = std::sync::mpsc::channel();
        scope.spawn(move || sender.send(append(Class::Meter, 10)));
        let meter = answered.recv_timeout(Duration::from_secs(30));
        barrier.wait();
        assert!(meter.unwrap() < bulk.join().unwrap());
    });
}

#[test]
fn readiness_is_known_without_a_call_to_the_disk() {
    let mut world = World::new(0, 1);
    assert!(world.start());
    world.disk.state().faults.full = Some((JOURNAL, 0));
    assert_eq!(world.append(&[0]), None);
    world.disk.state().faults = Faults { crash_after: Some(0), ..Faults::default() };
    assert!(world.runner().log().refusal().is_some() && !world.disk.state().dead);
    world.disk.state().faults = Faults::default();
    world.runner().log().probe_disk();
    assert!(world.runner().log().refusal().is_none());
}
