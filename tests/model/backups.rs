//! A copy of the journal that is started beside its original, or restored in its place.

use metergate::store::Scope;

use crate::disk::{ROOT, Tree};
use crate::world::{LOG, World};

const CLONE: &str = "/journal/clone";
/// A backup that is older than the runs which the marker lists cannot say what was delivered.
const MAX_RUNS: u32 = 30;

pub struct Backup {
    log: Tree,
    /// The id of the last run before it. The model numbers its runs in order.
    last_run: u32,
}

impl Backup {
    /// Stops the gateway, and copies its log.
    pub fn take(world: &mut World) -> Option<Self> {
        world.runner().log().sync().ok()?;
        world.check();
        world.kill();
        let log = world.disk.state().copy_of(LOG);
        Some(Self { log, last_run: world.runs })
    }

    /// Whether the original has begun a turn since, in a later run. Another name for the baton does
    /// not show that, because a power cut can undo a rename from before the backup.
    fn is_outdated(&self, world: &World) -> bool {
        let is_new = |name: &String| {
            let Some((_, baton)) = name.split_once('~') else { return false };
            let numbers: Vec<u32> = baton.split('-').map(|part| part.parse().unwrap()).collect();
            numbers[0] > self.last_run && numbers[1] > 0
        };
        world.disk.state().copy_of(&format!("{ROOT}/_metergate")).keys().any(is_new)
    }

    /// An outdated copy is refused, and changes nothing under the root. There must be no fault.
    pub fn start_as_clone(&self, world: &mut World) {
        if !self.is_outdated(world) {
            return;
        }
        let root = world.disk.state().copy_of(ROOT);
        world.disk.state().restore(CLONE, &self.log);
        let refusal = world.open(CLONE).unwrap().deliver().unwrap_err();
        assert_eq!(refusal.scope, Scope::Owner, "{refusal}");
        assert!(world.disk.state().copy_of(ROOT) == root, "the clone has written");
        world.disk.state().restore(CLONE, &Tree::new());
    }

    /// Lets the original deliver everything, and then puts the copy in its place.
    pub fn restore(&self, world: &mut World) {
        world.drain(None);
        world.work();
        if world.runs > MAX_RUNS || !self.is_outdated(world) {
            return;
        }
        world.kill();
        world.disk.state().restore(LOG, &self.log);
        assert!(world.start());
        assert_eq!(world.runner().deliver().unwrap_err().scope, Scope::Owner);
        world.kill();
        assert!(world.open(LOG).unwrap().adopt().unwrap());
    }
}
