//! Finds a stuck file that an operator has named, and its waiting lines.

use std::io::Write;

use super::pieces::PieceFiles;
use crate::journal::{Checkpoint, Segments, read_running_checkpoint};
use crate::layout::is_file_path;

/// The log that has parked lines for `path`, with its checkpoint.
pub fn find_stuck(
    logs: Vec<Segments>,
    path: &str,
    root: Option<&str>,
) -> Result<(Segments, Checkpoint), String> {
    let mut found = Vec::new();
    for files in logs {
        let checkpoint = read_running_checkpoint(&files).map_err(|error| error.to_string())?;
        let has_it = |checkpoint: &Checkpoint| {
            checkpoint.parked.contains_key(path)
                && root.is_none_or(|root| checkpoint.destination.root == root)
        };
        found.extend(checkpoint.filter(has_it).map(|checkpoint| (files, checkpoint)));
    }
    if found.len() > 1 {
        return Err(format!("{path} is stuck under several roots; choose one with --under"));
    }
    found
        .pop()
        .ok_or(format!("{path} is not stuck; `metergate journal inspect` lists the files that are"))
}

/// Writes the parked lines of `path` to `out`, and gives their number. It changes nothing.
pub fn export_stuck(
    logs: Vec<Segments>,
    path: &str,
    root: Option<&str>,
    out: &mut dyn Write,
) -> Result<u64, String> {
    let (files, checkpoint) = find_stuck(logs, path, root)?;
    let (pieces, file) = (PieceFiles::new(&files), &checkpoint.parked[path]);
    for piece in &file.pieces {
        let lines = pieces.read(path, piece).map_err(|error| error.to_string())?;
        let lines = lines.ok_or("some of its lines have just been delivered, or are damaged")?;
        out.write_all(&lines).map_err(|error| error.to_string())?;
    }
    Ok(file.lines())
}

/// Checks that lines for `from` may go to `to` instead.
pub fn check_target(to: &str, from: &str, instance: Option<&str>) -> Result<(), String> {
    if !is_file_path(to) || to == from {
        return Err("expected another path under the root, of letters, digits and . _ - = %, in which no name begins with . or _".into());
    }
    match instance {
        Some(name) if !to.split(['/', '.']).any(|word| word == name) => Err(format!(
            "the path needs .{name} in it, or another instance could write that file too"
        )),
        _ => Ok(()),
    }
}
