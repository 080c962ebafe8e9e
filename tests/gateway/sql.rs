//! What `metergate sql` prints. tests/analysis runs it on the engines.

use metergate::read::sql::Engine;

use crate::support::{FRAME, Site};

const STREAMS: &str = "
[[stream]]
name = 'madrid'
timezone = 'Europe/Madrid'
[[stream]]
name = 'Heat-1'
template = 'heat/{source}/{year}.{instance}.csv'
[[stream]]
name = 'heat_1'
root = 'hdfs://127.0.0.1:1/heat'
[[stream]]
name = 'web'
format = 'access-log'
";

fn views(script: &str) -> Vec<&str> {
    let name = |line| str::strip_prefix(line, "CREATE OR REPLACE VIEW ")?.strip_suffix(" AS");
    script.lines().filter_map(name).collect()
}

#[test]
fn streams_that_share_files_are_one_table() {
    let site = Site::new(STREAMS);
    for engine in ["spark", "hive"] {
        let script = site.run(&["sql", engine]);
        assert_eq!(views(&script), ["`raw`", "`heat_1`", "`heat_1_`", "`web`"]);
        assert!(script.contains("-- Streams: raw, madrid\n"));
        assert!(script.contains("read in UTC, though madrid has Europe/Madrid"));
    }
}

#[test]
fn duckdb_gets_only_the_tables_that_it_can_open() {
    let site = Site::new("[[stream]]\nname = 'web'\nformat = 'access-log'");
    assert!(views(&site.run(&["sql", "duckdb"])).is_empty());
    let gateway = site.start();
    gateway.send(FRAME);
    gateway.flush();
    site.configure(STREAMS);
    let script = site.run(&["sql", "duckdb"]);
    assert_eq!(views(&script), ["\"raw\""]);
    assert!(script.contains("DuckDB does not read HDFS"));
}

#[test]
fn text_and_names_cannot_end_their_quotes() {
    let text = "o'clock\\; ${x}\né";
    assert_eq!(Engine::Duckdb.text(text), "'o''clock\\; ${x}\né'");
    assert_eq!(Engine::Duckdb.name("a\"b"), r#""a""b""#);
    for engine in [Engine::Spark, Engine::Hive] {
        assert_eq!(engine.text(text), r"'o\047clock\\\073 $\173x}\012é'");
        assert_eq!(engine.name("a`b"), "`a``b`");
    }
    let script = Site::new("").run(&["sql", "spark", "--root", "/o'clock"]);
    assert!(script.contains(r"LOCATION 'file:///o\047clock';"));
}
