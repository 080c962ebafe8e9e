//! A template as the globs and regular expressions that find its files.

use std::path::{Component, Path};

use regex::Regex;

use super::Engine;
use crate::config::Route;
use crate::format::template::{Part, Template};
use crate::store::Root;

/// With a scheme, or Hadoop would look on its default file system.
pub fn location(root: &Root) -> String {
    match root {
        Root::Local(_) => format!("file://{root}"),
        Root::Hdfs { path, .. } if path.is_empty() => format!("{root}/"),
        Root::Hdfs { .. } => root.to_string(),
    }
}

/// Spark reads a table's location as a glob.
pub fn hadoop_glob(root: &Root) -> String {
    let escape = |c| r"\[]{}*?".contains(c).then_some('\\').into_iter().chain([c]);
    location(root).chars().flat_map(escape).collect()
}

/// Finds at least the template's files.
pub fn duckdb_glob(root: &Path, template: &Template) -> String {
    let root = root.to_string_lossy();
    let mut glob = root.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]");
    for level in &template.levels {
        glob.push('/');
        for part in level {
            glob += match part {
                Part::Text(text) => text,
                Part::Source => "[!_.]*",
                Part::Year => "????",
                Part::Month | Part::Day | Part::Hour => "??",
                Part::Bucket => "???",
                Part::Instance { .. } if glob.ends_with('*') => "",
                Part::Instance { .. } => "*",
            };
        }
    }
    glob
}

fn level_pattern(level: &[Part], capture: Option<&Part>) -> String {
    let piece = |(place, part): (usize, &Part)| {
        let pattern = match part {
            Part::Text(text) => &text.replace('.', "[.]"),
            Part::Source => "[^/_.][^/]*",
            Part::Year => "[0-9]{4}",
            Part::Month | Part::Day | Part::Hour => "[0-9]{2}",
            Part::Bucket => "[0-9]{3}",
            Part::Instance { dot: true } => "(?:[.][^/.]+)?",
            Part::Instance { .. } if place == 0 => "(?:[^/_.][^/.]*)?",
            Part::Instance { .. } => "[^/.]*",
        };
        if capture == Some(part) { format!("({pattern})") } else { pattern.into() }
    };
    level.iter().enumerate().map(piece).collect()
}

/// Matches the end of a path. Its first group is `capture`.
pub fn pattern(template: &Template, capture: Option<&Part>) -> String {
    let levels: Vec<_> =
        template.levels.iter().map(|level| level_pattern(level, capture)).collect();
    format!("/{}$", levels.join("/"))
}

/// Matches the paths of just this route's files, among those that the engine lists.
pub fn filter(engine: Engine, route: &Route) -> String {
    let end = pattern(&route.template, None);
    if engine == Engine::Duckdb {
        return end;
    }
    // The others list the whole root, where a longer template may end like this one. They escape
    // and normalize the root's text, so only its depth is certain.
    let root = match &route.root {
        Root::Local(path) => path,
        Root::Hdfs { path, .. } => Path::new(path),
    };
    let depth = root.components().fold(0usize, |depth, component| match component {
        Component::Normal(_) => depth + 1,
        Component::ParentDir => depth.saturating_sub(1),
        _ => depth,
    });
    format!("^[a-z]+:(?://[^/]*)?(?:/[^/]+){{{depth}}}{end}")
}

/// False only if there is surely no file, so that the engine reports a directory it cannot read.
pub fn any_file(root: &Path, template: &Template) -> bool {
    fn search(path: &Path, names: &[Regex]) -> bool {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        let Some((name, rest)) = names.split_first() else { return path.is_file() };
        match path.read_dir() {
            Ok(entries) => entries.flatten().any(|entry| {
                name.is_match(&entry.file_name().to_string_lossy()) && search(&entry.path(), rest)
            }),
            Err(error) => !matches!(error.kind(), NotFound | NotADirectory),
        }
    }
    let name = |level: &Vec<Part>| {
        Regex::new(&format!("^{}$", level_pattern(level, None))).expect("a template's plain text")
    };
    search(root, &template.levels.iter().map(name).collect::<Vec<_>>())
}
