//! The statements that define a view for each set of files.

use super::engine::Engine;
use super::{columns, paths};
use crate::config::Route;

/// One view, shared by all streams that write the same files.
struct View<'a> {
    name: String,
    /// A view always has at least one route.
    routes: Vec<&'a Route>,
}

fn views(routes: &[Route]) -> Vec<View<'_>> {
    let mut views: Vec<View> = Vec::new();
    for route in routes {
        let same_files = |view: &&mut View| {
            let first = view.routes[0];
            first.root == route.root && first.template.levels == route.template.levels
        };
        if let Some(view) = views.iter_mut().find(same_files) {
            view.routes.push(route);
            continue;
        }
        // A metastore takes only these characters, even in quotes, and ignores letter case.
        let mut name = route.name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        while views.iter().any(|view| view.name == name) {
            name.push('_');
        }
        views.push(View { name, routes: vec![route] });
    }
    views
}

/// Returns the statements that define the views. They can be run again after the config changes.
pub fn script(engine: Engine, routes: &[Route]) -> String {
    let views = views(routes);
    let definitions = views.iter().map(|view| view.comment() + &view.definition(engine));
    let blocks: Vec<_> =
        engine.preamble().map(String::from).into_iter().chain(definitions).collect();
    blocks.join("\n")
}

impl View<'_> {
    fn comment(&self) -> String {
        let names: Vec<_> = self.routes.iter().map(|route| route.name.as_str()).collect();
        let mut comment = format!("-- Streams: {}\n", names.join(", "));
        let zone = self.routes[0].format.rules.zone;
        for route in self.routes.iter().filter(|route| route.format.rules.zone != zone) {
            comment += &format!(
                "-- Times without an offset are read in {zone}, though {} has {}.\n",
                route.name, route.format.rules.zone
            );
        }
        comment
    }

    fn definition(&self, engine: Engine) -> String {
        let route = self.routes[0];
        let lines = engine.name(&format!("metergate_{}_lines", self.name));
        let (setup, from) = match (engine, route.root.local_dir()) {
            (Engine::Spark, _) => (
                format!(
                    "DROP TABLE IF EXISTS {lines};\nCREATE TABLE {lines} (line STRING) USING text\n\
                     OPTIONS (recursiveFileLookup 'true') LOCATION {};\n",
                    engine.text(&paths::hadoop_glob(&route.root))
                ),
                lines,
            ),
            (Engine::Hive, _) => (
                format!(
                    "DROP TABLE IF EXISTS {lines};\nCREATE EXTERNAL TABLE {lines} (line STRING)\n\
                     STORED AS TEXTFILE LOCATION {}\n\
                     TBLPROPERTIES ('serialization.last.column.takes.rest' = 'true');\n",
                    engine.text(&route.root.url())
                ),
                lines,
            ),
            (Engine::Duckdb, None) => {
                return "-- Left out: DuckDB does not read HDFS.\n".into();
            }
            (Engine::Duckdb, Some(root)) if !paths::any_file(root, &route.template) => {
                return "-- Left out: DuckDB refuses a view that has no files yet.\n".into();
            }
            // In strict mode, DuckDB fails on a file that has both LF and CRLF line ends. Outside
            // it, such a file gives some empty rows, which the view's condition leaves out.
            (Engine::Duckdb, Some(root)) => (
                String::new(),
                format!(
                    "read_csv({},\n      \
                     columns = {{'line': 'VARCHAR'}}, delim = '\\n', quote = '', escape = '', \
                     header = false, strict_mode = false,\n      \
                     auto_detect = false, hive_partitioning = false, filename = true)",
                    engine.text(&paths::duckdb_glob(root, &route.template))
                ),
            ),
        };
        let columns = columns::of(engine, route);
        format!(
            "{setup}CREATE OR REPLACE VIEW {} AS\nSELECT\n  {}\nFROM (\n  SELECT\n    {}\n  \
             FROM {from}\n  WHERE {}\n    AND line <> ''\n) texts;\n",
            engine.name(&self.name),
            columns.typed.join(",\n  "),
            columns.texts.join(",\n    "),
            engine.matches(engine.path(), &paths::filter(engine, route)),
        )
    }
}
