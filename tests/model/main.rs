//! The real journal, delivery and local store, on a disk in memory that fails as real ones do.
//!
//! `MODEL_CASES=100000` runs more cases. `MODEL_SEED=7` repeats one, printing its steps and calls.

mod backups;
mod disk;
mod inode;
mod ledger;
mod random;
mod regressions;
mod retrying;
mod sweeps;
mod world;
mod writers;

use std::panic::catch_unwind;

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[test]
fn random_cases_keep_the_promises() {
    if let Some(seed) = setting("MODEL_SEED") {
        return random::run(seed, true);
    }
    for seed in 0..setting("MODEL_CASES").unwrap_or(4000) {
        let passed = catch_unwind(|| random::run(seed, false)).is_ok();
        assert!(passed, "repeat this case with MODEL_SEED={seed}");
    }
}
