//! Tries what `serve` will need. It binds no port and takes no lock.

use bytesize::ByteSize;

use crate::config::Config;
use crate::delivery::Owner;
use crate::http::{ListenerPolicy, Listeners};
use crate::journal;
use crate::layout::Root;
use crate::store::{self, Scope, StoreResult};

/// The result of one check: what works, or why it failed and what to do about it.
pub type Finding = Result<String, String>;

/// Tells `report` what was tried and what was found, as each check ends.
pub fn run(config: &Config, mut report: impl FnMut(&str, Finding)) {
    report("listeners", listeners(config));
    report("journal_dir", journal_dir(config));
    for root in config.roots() {
        report(&format!("root {root}"), store(config, &root));
    }
}

fn listeners(config: &Config) -> Finding {
    let listeners = Listeners::read(config).map_err(|error| error.to_string())?;
    let describe = |policy: &ListenerPolicy| {
        let scheme = if policy.acceptor().is_some() { "https" } else { "http" };
        format!(
            "{scheme}://{} ({})",
            policy.address,
            if policy.is_open() { "open" } else { "credentials" }
        )
    };
    let ingest: Vec<_> = listeners.ingest.iter().map(describe).collect();
    Ok(format!("{}; admin {}", ingest.join(", "), describe(&listeners.admin)))
}

fn try_writing(config: &Config, root: &Root) -> StoreResult<()> {
    store::try_writing(root, config.modes(), &config.hdfs, &config.journal_dir)
}

fn journal_dir(config: &Config) -> Finding {
    let root = Root::local(&config.journal_dir);
    let dir = root.path().ancestors().find(|dir| dir.exists()).unwrap_or(root.path());
    try_writing(config, &root).map_err(|error| {
        format!(
            "cannot write in {}: {error}. Give it to this user, or change journal_dir",
            dir.display()
        )
    })?;
    let space = rustix::fs::statvfs(dir).map_err(|error| error.to_string())?;
    let (free, limit) = (ByteSize(space.f_bavail * space.f_frsize), ByteSize(config.journal_limit));
    Ok(format!("writable, with {free} free for a journal_limit of {limit}"))
}

fn store(config: &Config, root: &Root) -> Finding {
    let id = journal::identity(&config.journal_dir)
        .map_err(|error| format!("cannot read the journal: {error}"))?;
    let dir = std::path::absolute(&config.journal_dir).map_err(|error| error.to_string())?;
    let owner = Owner::new(id.unwrap_or_default(), dir, config.destination(root));
    match owner
        .owns(&*config.open_store(root))
        .and_then(|ours| try_writing(config, root).map(|()| ours))
    {
        Ok(true) => Ok("reached and written; its files belong to this journal".into()),
        Ok(false) => Ok("reached and written; no other gateway owns its files".into()),
        Err(error) if error.scope == Scope::Owner => Err(error.message),
        Err(error) => Err(format!("{error}. {}", store::advice(root, &error.message))),
    }
}
