//! Real Hadoop daemons, through `tests/hadoop/cluster`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

use super::Site;

/// Clusters take turns: a starved daemon looks like a dead one.
static TURN: Mutex<()> = Mutex::new(());

/// Stopped when dropped.
pub struct Cluster {
    dir: TempDir,
    pub url: String,
    _turn: MutexGuard<'static, ()>,
}

impl Cluster {
    /// `options` are those of `cluster start`.
    pub fn start(options: &[&str]) -> Self {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut cluster = Self { dir: TempDir::new().unwrap(), url: String::new(), _turn: turn };
        cluster.url =
            cluster.run(&[&["start", "--lifetime", "3600"], options].concat()).trim().into();
        cluster
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hadoop/cluster"));
        command.arg("--dir").arg(self.dir.path()).args(args);
        command
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(
            output.status.success(),
            "{args:?}: {stdout}{}",
            String::from_utf8_lossy(&output.stderr)
        );
        stdout
    }

    /// A site whose root is `/raw` on this cluster. `config` follows that setting.
    pub fn site(&self, config: &str) -> Site {
        Site::new(&format!("root = \"{}/raw\"\n{config}", self.url))
    }

    /// Every file under `/raw`, hidden ones too, as Hadoop's own client reads it.
    pub fn files(&self) -> BTreeMap<String, String> {
        let copy = TempDir::new().unwrap();
        self.run(&["dfs", "-get", "-t", "4", "/raw", copy.path().to_str().unwrap()]);
        super::files(&copy.path().join("raw"))
    }

    /// Checks that fsck finds nothing corrupt and nothing open.
    #[track_caller]
    pub fn fsck(&self) {
        let report = self.run(&["fsck", "/", "-openforwrite"]);
        assert!(report.contains("is HEALTHY") && !report.contains("OPENFORWRITE"), "{report}");
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.command(&["stop"]).output();
    }
}
