//! `metergate check`: tries what `serve` will need. It binds no port and takes no lock.

use std::path::Path;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use metergate::access::Doors;
use metergate::config::Config;
use metergate::delivery::Owner;
use metergate::journal;
use metergate::store::{self, Root, Scope};
use rustix::process::geteuid;

type Finding = Result<String, String>;

pub fn run(file: Option<&Path>, config: &Config) -> Result<()> {
    let mut failures = 0;
    let mut report = |what: &str, finding: Finding| {
        let (mark, text) = match &finding {
            Ok(text) => ("ok  ", text),
            Err(why) => ("FAIL", why),
        };
        println!("{mark}  {what}: {text}");
        failures += usize::from(finding.is_err());
    };
    report(
        "config",
        Ok(file.map_or("no --config is given, so these are the defaults".into(), |file| {
            format!("{} is valid", file.display())
        })),
    );
    report("listeners", listeners(config));
    report("journal_dir", journal_dir(config));
    for root in config.roots() {
        report(&format!("root {root}"), store(config, &root));
    }
    if geteuid().is_root() {
        println!("note  this ran as root, who may write where the service's user may not");
    }
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

fn listeners(config: &Config) -> Finding {
    let doors = Doors::read(config).map_err(|error| error.to_string())?;
    let describe = |door: &metergate::access::Door| {
        let scheme = if door.acceptor().is_some() { "https" } else { "http" };
        format!(
            "{scheme}://{} ({})",
            door.address,
            if door.is_open() { "open" } else { "credentials" }
        )
    };
    let ingest: Vec<_> = doors.ingest.iter().map(describe).collect();
    Ok(format!("{}; admin {}", ingest.join(", "), describe(&doors.admin)))
}

/// The directory in which `serve` would begin to create `path`.
fn existing_part(path: &Path) -> Result<std::path::PathBuf, String> {
    let path = std::path::absolute(path).map_err(|error| error.to_string())?;
    Ok(path.ancestors().find(|dir| dir.exists()).unwrap_or(&path).to_owned())
}

fn journal_dir(config: &Config) -> Finding {
    let dir = existing_part(&config.journal_dir)?;
    write_probe(config, &Root::Local(dir.clone())).map_err(|error| {
        format!(
            "cannot write in {}: {error}. Give it to this user, or change journal_dir",
            dir.display()
        )
    })?;
    let space = rustix::fs::statvfs(&dir).map_err(|error| error.to_string())?;
    let (free, limit) = (ByteSize(space.f_bavail * space.f_frsize), ByteSize(config.journal_limit));
    Ok(format!("writable, with {free} free for a journal_limit of {limit}"))
}

fn write_probe(config: &Config, root: &Root) -> store::Result<()> {
    let (store, name) =
        (config.open_store(root), format!(".metergate-check-{}", uuid::Uuid::new_v4().simple()));
    store.put(&name, "check\n".into(), false)?;
    let read = store.get(&name);
    store.remove(&name)?;
    match read? {
        Some(bytes) if bytes == "check\n" => Ok(()),
        _ => Err(store::Error::new(Scope::Store, "a file did not read back as it was written")),
    }
}

fn store(config: &Config, root: &Root) -> Finding {
    let id = journal::identity(&config.journal_dir)
        .map_err(|error| format!("cannot read the journal: {error}"))?;
    let dir = std::path::absolute(&config.journal_dir).map_err(|error| error.to_string())?;
    let owner = Owner::new(id.unwrap_or_default(), dir, config.destination(root));
    let writable = match root {
        Root::Local(path) => Root::Local(existing_part(path)?),
        Root::Hdfs { .. } => root.clone(),
    };
    let tried = owner
        .owns(&*config.open_store(root))
        .and_then(|ours| write_probe(config, &writable).map(|()| ours));
    match tried {
        Ok(true) => Ok("reached and written; its files belong to this journal".into()),
        Ok(false) => Ok("reached and written; no other gateway owns its files".into()),
        Err(error) if error.scope == Scope::Owner => Err(error.message),
        Err(error) => Err(format!("{error}. {}", advice(root, &error.message))),
    }
}

fn advice(root: &Root, message: &str) -> &'static str {
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    match root {
        Root::Local(_) => {
            "Make it a directory that this user can write in, with room, or change root"
        }
        _ if says(&["Kerberos", "GSSAPI", "SASL"]) => {
            "Check hdfs.config_dir, hdfs.kerberos_principal and hdfs.kerberos_keytab"
        }
        _ if says(&["ermission denied"]) => {
            "Give the directory to this user with `hdfs dfs -chown`, or change hdfs.user"
        }
        _ if says(&["Quota", "quota"]) => {
            "Raise the quota with `hdfs dfsadmin -setQuota` or `-setSpaceQuota`"
        }
        _ if says(&["SafeMode"]) => "Wait until the NameNode has left safe mode",
        _ if says(&["erasure"]) => "Or change root",
        _ if message.starts_with("open") => {
            "Check the NameNode's host and RPC port in root, or hdfs.config_dir for a name service"
        }
        _ => "Check that the DataNodes are up, have room, and can be reached from here",
    }
}
