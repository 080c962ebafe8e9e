//! One random case: its steps, its faults, and how it ends.

use std::time::Duration;

use metergate::delivery::RoundLimits;
use metergate::journal;

use crate::backups::Backup;
use crate::disk::{Faults, JOURNAL, ROOT};
use crate::retrying::RetryingSender;
use crate::world::{LOG, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Append,
    Sync,
    Work,
    Retry,
    Hurry,
    Heal,
    Kill,
    CrashSoon,
    CutPower,
    Errors,
    SyncErrors,
    FillDisk,
    BreakFile,
    HangFile,
    BreakStore,
    SlowWriters,
    Archive,
    DamageCheckpoint,
    Keyed,
    Unmount,
    Evict,
    Backup,
    StartClone,
    Restore,
}

const WORK: [(Step, usize); 7] = {
    use Step::*;
    [(Append, 12), (Keyed, 5), (Sync, 2), (Work, 9), (Retry, 3), (Hurry, 2), (Heal, 2)]
};

const FAULTS: [Step; 19] = {
    use Step::*;
    [
        Kill,
        CrashSoon,
        CrashSoon,
        CutPower,
        Errors,
        SyncErrors,
        FillDisk,
        BreakFile,
        HangFile,
        BreakStore,
        SlowWriters,
        Archive,
        DamageCheckpoint,
        Unmount,
        Evict,
        Backup,
        Backup,
        StartClone,
        Restore,
    ]
};

pub fn run(seed: u64, trace: bool) {
    let mut world = World::new(seed, 2 + seed as usize % 6);
    let (mut sender, mut backup) = (RetryingSender::new(world.accounts.len() - 1), None);
    let rng = &mut world.rng;
    world.limits = RoundLimits {
        round_bytes: [30, 200, 1 << 20][rng.usize(..3)],
        round_files: rng.usize(1..8),
        parked_files: [1, 2, 100][rng.usize(..3)],
        ..RoundLimits::default()
    };
    world.quota_bytes = [600, 3000, 20_000][rng.usize(..3)];
    world.window_files = [4, 2048][rng.usize(..2)];
    world.disk.state().trace = trace;
    world.disk.state().ignores_tree_syncs = rng.u8(..4) == 0;
    // Each case has only some kinds of fault, so that none hides the others in every case.
    let mut steps: Vec<_> = FAULTS.into_iter().filter(|_| rng.bool()).collect();
    steps.extend(WORK.into_iter().flat_map(|(step, weight)| std::iter::repeat_n(step, weight)));
    for _ in 0..world.rng.usize(5..80) {
        let step = steps[world.rng.usize(..steps.len())];
        if trace {
            println!("{step:?}");
        }
        take(&mut world, step, &mut sender, &mut backup);
        world.check();
        if world.disk.state().dead && steps.contains(&Step::CutPower) && world.rng.bool() {
            world.cut_power();
        }
    }
    if world.rng.bool() {
        heal(&mut world);
        sender.finish(&mut world);
    } else {
        sender.give_up(&mut world);
    }
    end(&mut world);
}

fn heal(world: &mut World) {
    world.disk.state().faults = Faults::default();
    assert!(world.start(), "it does not start");
}

fn take(world: &mut World, step: Step, sender: &mut RetryingSender, backup: &mut Option<Backup>) {
    let count = sender.account;
    let source = world.rng.usize(..count);
    match step {
        Step::Append
        | Step::Sync
        | Step::Work
        | Step::Retry
        | Step::Hurry
        | Step::Keyed
        | Step::Backup
        | Step::Unmount
            if !world.start() => {}
        Step::Keyed => sender.attempt(world),
        Step::Backup => *backup = Backup::take(world),
        Step::StartClone | Step::Restore => {
            let Some(backup) = backup else { return };
            heal(world);
            if step == Step::StartClone {
                return backup.start_as_clone(world);
            }
            sender.finish(world);
            backup.restore(world);
        }
        // A log that has never had its root cannot know that it is missing.
        Step::Unmount => world.disk.state().faults.unmounted = world.report().claimed,
        Step::Append => {
            let lines = world.rng.usize(1..5);
            let sources: Vec<_> = (0..lines).map(|_| world.rng.usize(..count)).collect();
            world.append(&sources);
        }
        Step::Sync => drop(world.runner().log().sync()),
        Step::Work => world.work(),
        Step::Retry => drop(world.runner().retry_parked(Duration::from_secs(1))),
        Step::Hurry => world.runner().hurry(),
        Step::Kill => world.kill(),
        Step::CutPower => world.cut_power(),
        Step::Archive if world.accounts[source].is_delivered() => {
            world.accounts[source].archive(&mut world.disk.state());
        }
        Step::Archive => {}
        Step::DamageCheckpoint => damage_checkpoint(world),
        _ => {
            let (faults, rng) = (&mut world.disk.state().faults, &mut world.rng);
            match step {
                Step::Heal => *faults = Faults::default(),
                Step::CrashSoon => faults.crash_after = Some(rng.u32(..100)),
                Step::Errors => faults.errors = [10, 50, 300][rng.usize(..3)],
                Step::SyncErrors => faults.sync_errors = [50, 300][rng.usize(..2)],
                Step::FillDisk => {
                    faults.full = Some(([JOURNAL, ROOT][rng.usize(..2)], rng.usize(..100)))
                }
                Step::BreakFile => faults.broken = Some(world.accounts[source].location.clone()),
                Step::HangFile => faults.hung = Some(world.accounts[source].path.clone()),
                Step::BreakStore => faults.broken = Some(ROOT.into()),
                Step::SlowWriters => faults.slow = true,
                Step::Evict => faults.evict = true,
                _ => unreachable!("{step:?} is not a setting of the disk"),
            }
        }
    }
}

/// Flips a bit in one copy while the process is down, provided that the other is whole.
fn damage_checkpoint(world: &mut World) {
    world.kill();
    let faults = std::mem::take(&mut world.disk.state().faults);
    world.disk.state().dead = false;
    let whole = journal::read_checkpoint(&world.files()).unwrap().0.damaged.is_empty();
    let mut disk = world.disk.state();
    disk.faults = faults;
    let paths = ["a", "b"].map(|copy| format!("{LOG}/checkpoint.{copy}"));
    let safe =
        |path: &String| !disk.cached(path).is_empty() && disk.cached(path) == disk.durable(path);
    if whole && paths.iter().all(safe) {
        let copy = disk.inode(&paths[world.rng.usize(..2)]).unwrap();
        let at = world.rng.usize(..copy.cached.len().min(60));
        copy.write(at, &[copy.cached[at] ^ 1 << world.rng.u8(..8)]);
        copy.sync();
    }
}

/// Clears the faults and checks that everything is delivered. Most cases first drain with one fault
/// that delivery must work around.
fn end(world: &mut World) {
    let account = &world.accounts[world.rng.usize(..world.accounts.len())];
    let (path, location) = (account.path.clone(), account.location.clone());
    heal(world);
    match world.rng.u8(..4) {
        0 => {
            world.disk.state().faults.broken = Some(location);
            world.drain_and_free(Some(&path));
        }
        1 => {
            world.disk.state().faults.hung = Some(path.clone());
            world.drain_and_free(Some(&path));
        }
        2 => {
            world.disk.state().faults.full = Some((JOURNAL, 0));
            if world.rng.bool() {
                world.kill();
            }
            world.drain(None);
        }
        _ => {}
    }
    world.finish();
}
