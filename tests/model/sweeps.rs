//! One fault, tried at every place where it can strike.

use crate::disk::JOURNAL;
use crate::world::{LOG, World};
use metergate::delivery::Remedy;

/// A stopped gateway with four synced records in one segment, and where each ends.
fn four_records() -> (World, String, [u64; 4]) {
    let mut world = World::new(0, 2);
    assert!(world.start());
    let ends = [&[0, 1][..], &[0], &[1, 1, 0], &[1]].map(|sources| world.append(sources).unwrap());
    world.runner().log().sync().unwrap();
    world.kill();
    world.scarred = true;
    (world, format!("{LOG}/{:016x}.open", 0), ends)
}

#[test]
fn a_journal_cut_at_any_offset_delivers_its_whole_records() {
    for cut in 0..=four_records().2[3] {
        let (mut world, segment, ends) = four_records();
        world.disk.state().inode(&segment).unwrap().truncate(cut as usize);
        for end in ends.into_iter().filter(|&end| end > cut) {
            world.accounts.iter_mut().for_each(|account| account.lose(end));
        }
        assert!(world.start());
        world.append(&[0, 1]).unwrap();
        world.finish();
        assert_eq!(world.report().damage, 0, "a torn tail is not damage; cut at {cut}");
    }
}

#[test]
fn a_bit_flipped_at_any_offset_costs_one_record_which_is_set_aside() {
    for bit in 0..four_records().2[3] as usize * 8 {
        let (mut world, segment, ends) = four_records();
        let mut bytes = world.disk.state().cached(&segment).to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        world.disk.state().inode(&segment).unwrap().write(0, &bytes);
        let hit = ends.iter().position(|&end| bit / 8 < end as usize).unwrap();
        world.accounts.iter_mut().for_each(|account| account.lose(ends[hit]));
        assert!(world.start());
        world.append(&[0, 1]).unwrap();
        world.finish();

        // Line numbers tell what is lost only if a record of the same run follows.
        let report = world.report();
        assert_eq!((report.damage, report.lost), (1, [2, 1, 3, 0][hit]), "bit {bit}");
        let start = hit.checked_sub(1).map_or(0, |before| ends[before]) as usize;
        let copy = format!("{JOURNAL}/damaged/store-0-{start:016x}.bin");
        assert_eq!(world.disk.state().durable(&copy), &bytes[start..ends[hit] as usize]);
    }
}

#[test]
fn a_redirected_line_is_stored_once_despite_a_crash_at_any_call() {
    for calls in 0.. {
        for seed in 0..4 {
            let mut world = World::new(seed, 2);
            let [from, to] = [0, 1].map(|source| world.accounts[source].path.clone());
            assert!(world.start());
            world.disk.state().faults.broken = Some(world.accounts[0].location.clone());
            world.append(&[0]).unwrap();
            world.work();
            world.disk.state().faults.crash_after = Some(calls);
            let outcome = world.runner().remedy(&from, Remedy::Redirect(to.as_str().into()));
            let crashed = world.disk.state().dead;
            if seed > 0 {
                world.cut_power()
            } else {
                world.kill()
            }
            world.disk.state().faults = Default::default();
            assert!(world.start());
            (0..5).for_each(|_| world.work());
            let disk = world.disk.state();
            let lines = [0, 1].map(|source| {
                disk.durable(&world.accounts[source].location).split(|&byte| byte == b'\n').count()
                    - 1
            });
            assert!(
                lines == [0, 1] || (lines == [1, 0] && outcome.is_err()),
                "{lines:?} after {calls} calls"
            );
            if !crashed {
                return assert!(calls > 10 && outcome == Ok(1), "{outcome:?} after {calls} calls");
            }
        }
    }
}

/// The round extends one file, creates one, parks one, and delivers a fourth that was parked.
#[test]
fn a_round_survives_a_crash_at_every_call() {
    for calls in 0.. {
        // Seed 0 is `kill -9`; the others are power cuts that lose different things.
        for seed in 0..8 {
            let mut world = World::new(seed, 4);
            let [parked, stuck] = [2, 3].map(|source| world.accounts[source].location.clone());
            assert!(world.start());
            world.disk.state().faults.broken = Some(parked);
            world.append(&[0, 2, 3]).unwrap();
            world.work();
            world.append(&[0, 1, 2, 3, 0, 1]).unwrap();
            world.runner().log().sync().unwrap();
            world.check();

            world.disk.state().faults.broken = Some(stuck);
            world.disk.state().faults.crash_after = Some(calls);
            for _ in 0..3 {
                world.runner().hurry();
                world.work();
            }
            if !world.disk.state().dead {
                return assert!(calls > 50, "the round made only {calls} calls");
            }
            world.check();
            if seed > 0 {
                world.cut_power();
            }
            world.finish();
        }
    }
}

#[test]
fn a_full_disk_drains_though_a_whole_plan_outgrows_the_reserve() {
    let sources: Vec<_> = (0..7000).collect();
    let mut world = World::new(0, sources.len());
    assert!(world.start());
    world.append(&sources).unwrap();
    world.disk.state().faults.full = Some((JOURNAL, 0));
    world.drain(None);
}
