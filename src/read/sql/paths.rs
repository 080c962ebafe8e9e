//! How each engine is told where a stream's files are.

use std::path::{Component, Path};

use super::Engine;
use crate::config::Route;
use crate::layout::Root;
use crate::layout::Template;
use crate::layout::pattern::{self, NamePattern};

/// Spark reads a table's location as a glob.
pub fn hadoop_glob(root: &Root) -> String {
    let escape = |c| r"\[]{}*?".contains(c).then_some('\\').into_iter().chain([c]);
    root.url().chars().flat_map(escape).collect()
}

/// Finds at least the template's files.
pub fn duckdb_glob(root: &Path, template: &Template) -> String {
    let root = root.to_string_lossy();
    root.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]") + &pattern::glob(template)
}

/// Matches the paths of just this route's files, among those that the engine lists.
pub fn filter(engine: Engine, route: &Route) -> String {
    let end = pattern::path_regex(&route.template, None);
    if engine == Engine::Duckdb {
        return end;
    }
    // The others list the whole root, where a longer template may end like this one. They escape
    // and normalize the root's text, so only its depth is certain.
    let depth = route.root.path().components().fold(0usize, |depth, component| match component {
        Component::Normal(_) => depth + 1,
        Component::ParentDir => depth.saturating_sub(1),
        _ => depth,
    });
    format!("^[a-z]+:(?://[^/]*)?(?:/[^/]+){{{depth}}}{end}")
}

/// False only if there is surely no file, so that the engine reports a directory it cannot read.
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
