//! Regression tests, each written out as steps, because a seed's meaning changes with the code.

use crate::disk::{Faults, JOURNAL};
use crate::world::{LOG, World};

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
