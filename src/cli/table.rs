//! Prints counts by name.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

const SHOWN: usize = 30;

/// Prints at most `SHOWN` rows: the largest counts if `by_count`, or else the last keys.
pub fn print_counts(title: &str, counts: BTreeMap<String, u64>, by_count: bool) -> Result<()> {
    let mut rows: Vec<_> = counts.into_iter().rev().filter(|(_, count)| *count > 0).collect();
    rows.sort_by_key(|(_, count)| std::cmp::Reverse(if by_count { *count } else { 0 }));
    let out = &mut std::io::stdout();
    if !rows.is_empty() {
        writeln!(out, "\n{title}")?;
    }
    for (name, count) in rows.iter().take(SHOWN) {
        writeln!(out, "{count:>10}  {}", name.replace(char::is_control, " "))?;
    }
    if rows.len() > SHOWN {
        writeln!(
            out,
            "{:>10}  in {} more",
            rows[SHOWN..].iter().map(|(_, count)| count).sum::<u64>(),
            rows.len() - SHOWN
        )?;
    }
    Ok(())
}
