//! Table definitions for engines that read the stored files. Each table is a view over whole lines
//! and their paths, which is the one way that suits every template.

mod columns;
mod engine;
mod paths;

pub use engine::Engine;

use crate::config::Route;
use crate::store::Root;

/// The streams that write the same files.
pub struct Table<'a> {
    pub name: String,
    /// Never empty.
    pub routes: Vec<&'a Route>,
}

pub fn tables(routes: &[Route]) -> Vec<Table<'_>> {
    let mut tables: Vec<Table> = Vec::new();
    for route in routes {
        let same_files = |table: &&mut Table| {
            let first = table.routes[0];
            first.root == route.root && first.template.levels == route.template.levels
        };
        if let Some(table) = tables.iter_mut().find(same_files) {
            table.routes.push(route);
            continue;
        }
        // A metastore takes only these characters, even in quotes, and ignores letter case.
        let mut name = route.name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        while tables.iter().any(|table| table.name == name) {
            name.push('_');
        }
        tables.push(Table { name, routes: vec![route] });
    }
    tables
}

/// Statements that may be run again, to follow a change of config.
pub fn script(engine: Engine, routes: &[Route]) -> String {
    let tables = tables(routes);
    let definitions = tables.iter().map(|table| table.comment() + &table.definition(engine));
    let blocks: Vec<_> =
        engine.preamble().map(String::from).into_iter().chain(definitions).collect();
    blocks.join("\n")
}

impl Table<'_> {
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
        let (setup, from) = match (engine, &route.root) {
            (Engine::Spark, root) => (
                format!(
                    "DROP TABLE IF EXISTS {lines};\nCREATE TABLE {lines} (line STRING) USING text\n\
                     OPTIONS (recursiveFileLookup 'true') LOCATION {};\n",
                    engine.text(&paths::hadoop_glob(root))
                ),
                lines,
            ),
            (Engine::Hive, root) => (
                format!(
                    "DROP TABLE IF EXISTS {lines};\nCREATE EXTERNAL TABLE {lines} (line STRING)\n\
                     STORED AS TEXTFILE LOCATION {}\n\
                     TBLPROPERTIES ('serialization.last.column.takes.rest' = 'true');\n",
                    engine.text(&paths::location(root))
                ),
                lines,
            ),
            (Engine::Duckdb, Root::Hdfs { .. }) => {
                return "-- Left out: DuckDB does not read HDFS.\n".into();
            }
            (Engine::Duckdb, Root::Local(root)) if !paths::any_file(root, &route.template) => {
                return "-- Left out: DuckDB refuses a view that has no files yet.\n".into();
            }
            (Engine::Duckdb, Root::Local(root)) => (
                String::new(),
                format!(
                    "read_csv({},\n      \
                     columns = {{'line': 'VARCHAR'}}, delim = '\\n', quote = '', escape = '', \
                     header = false,\n      \
                     auto_detect = false, hive_partitioning = false, filename = true)",
                    engine.text(&paths::duckdb_glob(root, &route.template))
                ),
            ),
        };
        let columns = columns::of(engine, route);
        format!(
            "{setup}CREATE OR REPLACE VIEW {} AS\nSELECT\n  {}\nFROM (\n  SELECT\n    {}\n  \
             FROM {from}\n  WHERE {}\n) texts;\n",
            engine.name(&self.name),
            columns.typed.join(",\n  "),
            columns.texts.join(",\n    "),
            engine.matches(engine.path(), &paths::filter(engine, route)),
        )
    }
}
