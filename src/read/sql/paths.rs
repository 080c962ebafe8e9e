//! How each engine is told where a stream's files are.

use std::path::{Component, Path};

use super::Engine;
use crate::config::Route;
use crate::layout::Root;
use crate::layout::Template;
use crate::layout::pattern::{self, NamePattern};

/// Escapes the glob characters in `root`, because Spark reads a table's location as a glob.
pub fn hadoop_glob(root: &Root) -> String {
    let escape = |c| r"\[]{}*?".contains(c).then_some('\\').into_iter().chain([c]);
    root.url().chars().flat_map(escape).collect()
}

/// Returns a glob that matches all of the template's files, and possibly others.
pub fn duckdb_glob(root: &Path, template: &Template) -> String {
    let root = root.to_string_lossy();
    root.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]") + &pattern::glob(template)
}

/// Returns a regex that picks this route's files from those that the engine lists.
pub fn filter(engine: Engine, route: &Route) -> String {
    let end = pattern::path_regex(&route.template, None);
    if engine == Engine::Duckdb {
        return end;
    }
    // Spark and Hive list the whole root, where a longer template's paths may end like this one's.
    // They also escape and normalize the root's text, so the regex matches only the root's depth.
    let depth = route.root.path().components().fold(0usize, |depth, component| match component {
        Component::Normal(_) => depth + 1,
        Component::ParentDir => depth.saturating_sub(1),
        _ => depth,
    });
    format!("^[a-z]+:(?://[^/]*)?(?:/[^/]+){{{depth}}}{end}")
}

/// Whether the template may have files under `root`. An unreadable directory counts as having
/// files, so that the engine gets to report the error.
pub fn any_file(root: &Path, template: &Template) -> bool {
    fn search(path: &Path, names: &[NamePattern]) -> bool {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        let Some((name, rest)) = names.split_first() else { return path.is_file() };
        match path.read_dir() {
            Ok(entries) => entries.flatten().any(|entry| {
                name.read(&entry.file_name().to_string_lossy()).is_some()
                    && search(&entry.path(), rest)
            }),
            Err(error) => !matches!(error.kind(), NotFound | NotADirectory),
        }
    }
    search(
        root,
        &template.levels.iter().map(|level| NamePattern::new(level, None)).collect::<Vec<_>>(),
    )
}
