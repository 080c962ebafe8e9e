//! Copies results into the docs. What was not run again stays as it is.

use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use super::chart;
use super::local::{GATEWAY, SINGLE};
use super::report::Results;
use crate::measure::PER_CPU_SECOND;

/// Where `page` has its first table after the heading `title`.
fn table_of(page: &str, title: &str) -> Result<Range<usize>> {
    let heading = page.find(&format!("## {title}\n")).context(format!("no heading {title}"))?;
    let start = heading + page[heading..].find("\n|").context(format!("{title} has no table"))? + 1;
    let rows = page[start..].split_inclusive('\n').take_while(|line| line.starts_with('|'));
    Ok(start..start + rows.map(str::len).sum::<usize>())
}

/// The rows of both tables. A new row takes the place of an old one with the same first two cells.
fn merged(old: &str, new: &str) -> String {
    let rows = old.split_inclusive('\n').chain(new.split_inclusive('\n'));
    let by_name: IndexMap<Vec<_>, _> =
        rows.map(|row| (row.split('|').take(3).collect(), row)).collect();
    by_name.into_values().collect()
}

pub fn to_docs(results: &Results, docs: &Path) -> Result<()> {
    ensure!(!results.rows.is_empty(), "there are no results to publish");
    let (summary, details) = (docs.join("performance.md"), docs.join("benchmarks.md"));
    let mut page = fs::read_to_string(&details)?;
    for (title, table) in results.tables() {
        page.replace_range(table_of(&page, title)?, &table);
    }
    fs::write(details, page)?;
    let mut page = fs::read_to_string(&summary)?;
    let ratios = table_of(&page, "Ratios")?;
    page.replace_range(ratios.clone(), &merged(&page[ratios], &results.ratios()));
    fs::write(summary, page)?;
    if results.figure(SINGLE, GATEWAY, PER_CPU_SECOND).is_some() {
        chart::draw(results, &docs.join("performance.svg"))?;
    }
    Ok(())
}
