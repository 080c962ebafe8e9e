//! Holds the source to the map in docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};

/// A module's path below the crate, such as `["journal", "log"]`.
type ModulePath = Vec<String>;

/// What one file of `src` refers to and defines, apart from its tests.
#[derive(Default)]
struct SourceFile {
    text: String,
    /// Every path that it imports or spells out.
    paths: Vec<Vec<String>>,
    /// The names that it imports, with their paths.
    imports: BTreeMap<String, Vec<String>>,
    types: Vec<String>,
}

impl SourceFile {
    fn add_use(&mut self, mut path: Vec<String>, tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Path(inner) => {
                path.push(inner.ident.to_string());
                return self.add_use(path, &inner.tree);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree));
            }
            syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.extend((ident != "self").then(|| ident.to_string()));
            }
            syn::UseTree::Glob(_) => {}
        }
        self.imports.insert(path.last().unwrap().clone(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for SourceFile {
    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Mod(module) if module.ident == "tests" => return,
            syn::Item::Use(import) => self.add_use(Vec::new(), &import.tree),
            syn::Item::Struct(syn::ItemStruct { ident, .. })
            | syn::Item::Enum(syn::ItemEnum { ident, .. })
            | syn::Item::Trait(syn::ItemTrait { ident, .. })
            | syn::Item::Type(syn::ItemType { ident, .. }) => self.types.push(ident.to_string()),
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths
                .push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

struct Sources(BTreeMap<ModulePath, SourceFile>);

impl Sources {
    fn read() -> Self {
        let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let mut files = BTreeMap::new();
        for entry in walkdir::WalkDir::new(&src) {
            let path = entry.unwrap().into_path();
            let name = path.strip_prefix(&src).unwrap().to_str().unwrap();
            let Some(name) = name.strip_suffix(".rs") else { continue };
            if matches!(name, "lib" | "main") || name.ends_with("/tests") {
                continue;
            }
            assert!(name.contains('/'), "src/{name}.rs belongs in a folder");
            let text = std::fs::read_to_string(&path).unwrap();
            let mut file = SourceFile::default();
            file.visit_file(&syn::parse_file(&text).unwrap());
            let module = name.trim_end_matches("/mod").split('/').map(String::from).collect();
            files.insert(module, SourceFile { text, ..file });
        }
        assert!(files.len() > 100, "only {} files were found", files.len());
        Self(files)
    }

    /// The file that defines what `path` names in the file `from`; `None` for another crate's.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<ModulePath> {
        let mut module = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(segment)].concat();
            let imported = self.0.get(&module).and_then(|file| file.imports.get(segment));
            match segment.as_str() {
                "crate" | "metergate" => module.clear(),
                "self" => {}
                "super" => drop(module.pop()),
                _ if self.0.contains_key(&child) => module = child,
                _ => {
                    return match imported.filter(|import| import[0] != *segment) {
                        Some(import) => {
                            self.resolve(&module, &[import, &path[index + 1..]].concat())
                        }
                        None => (index > 0).then_some(module),
                    };
                }
            }
        }
        Some(module)
    }

    /// The other files that each file depends on.
    fn graph(&self) -> BTreeMap<&ModulePath, BTreeSet<ModulePath>> {
        let needs = |(module, file): (&ModulePath, &SourceFile)| {
            let found = file.paths.iter().filter_map(|path| self.resolve(module, path));
            found.filter(|other| other != module).collect()
        };
        self.0.iter().map(|entry| (entry.0, needs(entry))).collect()
    }
}

/// The folders in the order of the map's table.
fn map() -> Vec<&'static str> {
    let page = include_str!("../docs/architecture.md");
    let rows = page.split_once("## Map of the code").unwrap().1.lines();
    rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once("/`")?.0)).collect()
}

#[test]
fn a_folder_imports_only_from_those_above_it_in_the_map() {
    let (sources, map) = (Sources::read(), map());
    let folders: BTreeSet<_> = sources.0.keys().map(|module| module[0].as_str()).collect();
    assert_eq!(folders, map.iter().copied().collect());
    let rank = |module: &ModulePath| map.iter().position(|folder| *folder == module[0]);
    for (module, needs) in sources.graph() {
        for other in needs {
            assert!(rank(&other) <= rank(module), "{module:?} imports {other:?}");
            let other_input =
                module[0] == "input" && other[0] == "input" && module.get(1) != other.get(1);
            assert!(!other_input, "{module:?} imports another input, {other:?}");
        }
    }
}

#[test]
fn no_files_import_each_other() {
    let sources = Sources::read();
    let mut graph = sources.graph();
    // Files that need no other, or that no other needs, are in no cycle.
    loop {
        let before = graph.clone();
        graph.retain(|module, needs| {
            needs.iter().any(|other| before.contains_key(other))
                && before.values().any(|needs| needs.contains(*module))
        });
        if graph.len() == before.len() {
            break;
        }
    }
    assert!(graph.is_empty(), "these files form a cycle: {:?}", graph.keys());
}

#[test]
fn no_two_types_share_a_name() {
    let (sources, mut seen) = (Sources::read(), BTreeMap::new());
    for (module, file) in &sources.0 {
        for name in &file.types {
            assert_eq!(seen.insert(name, module), None, "{name} is in {module:?} too");
        }
    }
}

#[test]
fn folders_do_not_mention_what_they_must_not_know() {
    let (sources, map) = (Sources::read(), map());
    let after = |folder| &map[map.iter().position(|known| *known == folder).unwrap() + 1..];
    let rules: [(&[&str], &[&str]); 6] = [
        (after("store"), &["Root::Local", "Root::Hdfs", "hdfs_native::"]),
        (after("frame"), &["chrono::", "jiff::"]),
        (&["frame", "layout", "format"], &["sys::disk", "std::net", "tokio"]),
        (&["journal", "delivery"], &["crate::frame", "crate::format", "hyper"]),
        (&["access", "intake", "read"], &["hyper", "IpAddr", "SocketAddr"]),
        (&["intake"], &["crate::store", "crate::delivery"]),
    ];
    for (module, file) in &sources.0 {
        for (_, words) in rules.iter().filter(|(folders, _)| folders.contains(&&*module[0])) {
            assert_eq!(words.iter().find(|word| file.text.contains(*word)), None, "in {module:?}");
        }
    }
}
