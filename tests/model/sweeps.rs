//! One fault, tried at every place where it can strike.

use crate::disk::JOURNAL;
use crate::world::{LOG, World};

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
