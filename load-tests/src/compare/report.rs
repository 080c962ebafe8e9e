//! The results: every run as JSON, and their medians as tables.

use std::fs;
use std::path::Path;

use anyhow::Result;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::engine::DUCKDB;
use super::formats::{JSON, LINE_PROTOCOL, WIDE_JSON, WIDE_LINE_PROTOCOL};
use super::hdfs::{
    BARE, EARLY, EXTENDING, FILES_PER_SECOND, GROWING, LATE, MS_PER_BATCH, SUSTAINED, TEXTBOOK,
};
use super::imports::{IMPORT, ROWS_PER_SECOND, SQOOP};
use super::kafka::{BACKLOG, CONNECT, FLUME};
use super::local::{
    BATCH, CEILING, DOWN, GATEWAY, INFLUX, LATENCY, QUEST, RECONNECT, SINGLE, SYNC, TOKENS,
    VICTORIA,
};
use super::queries::{YEAR_OF_DAYS, YEAR_OF_FRAMES};
use super::sealing::{
    APART, BACKFILL, BEFORE, CLOSED, DUCKDB_TOTALS, DURING, FEWER_MEANWHILE, METERS_MEANWHILE,
    OF_SEALED, OF_TEXT, OPEN, SEALED_YEAR, SEALING,
};
use crate::measure::{CPU_MS, Figures, MS, P99, PER_CPU_SECOND, PER_SECOND};

/// It stands for the peer with the highest figure in a case.
const FASTEST: &str = "the fastest peer";

/// A case, a figure, the server measured, the one it is divided by, and the target for the ratio.
const TARGETS: &[(&str, &str, &str, &str, &str)] = &[
    (SINGLE, PER_CPU_SECOND, GATEWAY, FASTEST, "≥ 4.5"),
    (SINGLE, PER_CPU_SECOND, GATEWAY, CEILING, "≥ 0.9"),
    (RECONNECT, PER_CPU_SECOND, GATEWAY, CEILING, "≥ 0.75"),
    (BATCH, PER_CPU_SECOND, GATEWAY, FASTEST, "≥ 4"),
    (SINGLE, PER_CPU_SECOND, SYNC, INFLUX, "≥ 5"),
    (SINGLE, PER_CPU_SECOND, TOKENS, GATEWAY, "≥ 0.95"),
    (JSON, PER_CPU_SECOND, GATEWAY, VICTORIA, "≥ 2"),
    (WIDE_JSON, PER_CPU_SECOND, GATEWAY, VICTORIA, "≥ 2"),
    (LINE_PROTOCOL, PER_CPU_SECOND, GATEWAY, FASTEST, "≥ 2"),
    (WIDE_LINE_PROTOCOL, PER_CPU_SECOND, GATEWAY, FASTEST, "≥ 2"),
    (LATENCY, P99, GATEWAY, VICTORIA, "≤ 1"),
    (LATENCY, P99, DOWN, GATEWAY, "≤ 1"),
    (YEAR_OF_DAYS, MS, GATEWAY, DUCKDB, "≤ 0.5"),
    (YEAR_OF_FRAMES, MS, GATEWAY, DUCKDB, "≤ 0.5"),
    (DUCKDB_TOTALS, CPU_MS, OF_TEXT, OF_SEALED, "≥ 100"),
    (SEALING, MS, GATEWAY, DUCKDB, "≤ 0.5"),
    (SEALED_YEAR, MS, GATEWAY, DUCKDB, "≤ 0.5"),
    (BACKFILL, PER_SECOND, CLOSED, OPEN, "≥ 20"),
    (APART, P99, DURING, BEFORE, "≤ 2"),
    (FEWER_MEANWHILE, P99, DURING, BEFORE, "≤ 2"),
    (METERS_MEANWHILE, P99, DURING, BEFORE, "≤ 2"),
    (BACKLOG, PER_CPU_SECOND, GATEWAY, CONNECT, "≥ 3"),
    (BACKLOG, PER_CPU_SECOND, GATEWAY, FLUME, "≥ 3"),
    (IMPORT, ROWS_PER_SECOND, GATEWAY, SQOOP, "≥ 3"),
    (SUSTAINED, PER_SECOND, GATEWAY, TEXTBOOK, "≥ 1,000"),
    (EXTENDING, FILES_PER_SECOND, GATEWAY, BARE, "≥ 1.8"),
    (GROWING, MS_PER_BATCH, LATE, EARLY, "≈ 1"),
];

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub table: String,
    pub case: String,
    pub server: String,
    pub runs: Vec<Figures>,
}

impl Row {
    fn sorted(&self, figure: &str) -> Vec<f64> {
        let mut values: Vec<_> =
            self.runs.iter().filter_map(|run| run.get(figure).copied()).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    /// The median. The figures in the unit of the row's first one also have the range of their runs.
    fn cell(&self, figure: &str) -> String {
        let unit = self.runs[0].keys().next().and_then(|first| first.rsplit(' ').next());
        let median = self.median(figure).map(spell).unwrap_or_default();
        match self.sorted(figure)[..] {
            [low, .., high] if figure.rsplit(' ').next() == unit => {
                format!("{median} ({}–{})", spell(low), spell(high))
            }
            _ => median,
        }
    }

    pub fn median(&self, figure: &str) -> Option<f64> {
        let values = self.sorted(figure);
        Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub rows: Vec<Row>,
}

/// Three significant digits, with thousands separated.
pub fn spell(value: f64) -> String {
    let magnitude = if value > 0.0 { value.log10().floor() as i32 } else { 2 };
    if magnitude < 2 && value.fract() != 0.0 {
        return format!("{value:.*}", (2 - magnitude).min(3) as usize);
    }
    let unit = if value.fract() == 0.0 { 1.0 } else { 10f64.powi(magnitude - 2) };
    indicatif::HumanCount(((value / unit).round() * unit) as u64).to_string()
}

fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rule = (0..header.len()).map(|column| if column < 2 { "---|" } else { "--:|" });
    let rows = rows.map(|cells| format!("| {} |\n", cells.join(" | ")));
    format!(
        "| {} |\n|{}\n{}",
        header.join(" | "),
        rule.collect::<String>(),
        rows.collect::<String>()
    )
}

impl Results {
    pub fn load(dir: &Path) -> Result<Self> {
        let path = dir.join("results.json");
        Ok(if path.exists() { serde_json::from_slice(&fs::read(path)?)? } else { Self::default() })
    }

    pub fn put(&mut self, row: Row) {
        match self.rows.iter().rposition(|old| old.case == row.case) {
            None => self.rows.push(row),
            Some(last) => match self
                .rows
                .iter_mut()
                .find(|old| old.case == row.case && old.server == row.server)
            {
                Some(old) => *old = row,
                None => self.rows.insert(last + 1, row),
            },
        }
    }

    pub fn figure(&self, case: &str, server: &str, figure: &str) -> Option<f64> {
        self.rows.iter().find(|row| row.case == case && row.server == server)?.median(figure)
    }

    /// A table of the ratios that have targets.
    pub fn ratios(&self) -> String {
        let targets = TARGETS.iter().filter_map(|&(case, figure, ours, other, target)| {
            let of = |peer: &&str| self.figure(case, peer, figure).unwrap_or(0.0);
            let fastest =
                [VICTORIA, QUEST, INFLUX].into_iter().max_by(|a, b| of(a).total_cmp(&of(b)))?;
            let (other, name) = if other == FASTEST { (fastest, other) } else { (other, other) };
            let ratio = self.figure(case, ours, figure)? / self.figure(case, other, figure)?;
            Some(vec![
                case.into(),
                format!("{figure}: {ours} ÷ {name}"),
                spell(ratio),
                target.into(),
            ])
        });
        table(&["Case", "Ratio", "Measured", "Target"], targets)
    }

    /// Each table, by its title.
    pub fn tables(&self) -> impl Iterator<Item = (&str, String)> {
        let titles: IndexSet<_> = self.rows.iter().map(|row| row.table.as_str()).collect();
        titles.into_iter().map(|title| {
            let rows = || self.rows.iter().filter(|row| row.table == title);
            let names: IndexSet<_> =
                rows().flat_map(|row| row.runs[0].keys().map(String::as_str)).collect();
            let header: Vec<_> = ["Case", "Of"].into_iter().chain(names.iter().copied()).collect();
            let cells = rows().map(|row| {
                let figures = names.iter().map(|name| row.cell(name));
                [row.case.clone(), row.server.clone()].into_iter().chain(figures).collect()
            });
            (title, table(&header, cells))
        })
    }

    pub fn markdown(&self) -> String {
        let tables = self.tables().map(|(title, table)| format!("\n## {title}\n\n{table}"));
        self.ratios() + &tables.collect::<String>()
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        fs::create_dir_all(dir)?;
        fs::write(dir.join("results.json"), serde_json::to_vec_pretty(self)?)?;
        fs::write(dir.join("results.md"), self.markdown())?;
        super::chart::draw(self, &dir.join("chart.svg"))
    }
}
