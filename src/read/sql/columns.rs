//! Builds a view's columns from `line` and its file's path. A value that the path contains is taken
//! from the path, because Spark and DuckDB test a condition on the path before they open the file.

use super::Engine;
use crate::config::Route;
use crate::format::LogLine;
use crate::layout::Part;
use crate::layout::Shape;
use crate::layout::pattern;

/// This type has room for the 17 digits of a printed float, and for sums of such values.
const VALUE: &str = "DECIMAL(38, 18)";

/// Two select lists: `texts` cuts up a line, and `typed` reads those pieces.
#[derive(Default)]
pub struct Columns {
    pub texts: Vec<String>,
    pub typed: Vec<String>,
}

struct ColumnsBuilder<'a> {
    engine: Engine,
    route: &'a Route,
    columns: Columns,
}

pub fn of(engine: Engine, route: &Route) -> Columns {
    let mut builder = ColumnsBuilder { engine, route, columns: Columns::default() };
    match route.format.kind.shape() {
        Shape::Frames => builder.frames(),
        Shape::Events => builder.events(),
        Shape::AccessLog => builder.access_log(),
    }
    builder.columns
}

/// Stands in for `nullif`, which fails on computed text in Hive 2.
fn null_if(text: &str, literals: &str) -> String {
    format!("CASE WHEN {text} NOT IN ({literals}) THEN {text} END")
}

impl ColumnsBuilder<'_> {
    fn text(&mut self, name: &str, expression: &str) {
        self.columns.texts.push(format!("{expression} AS {name}"));
    }

    fn column(&mut self, name: &str, expression: &str) {
        self.columns.typed.push(format!("{expression} AS {}", self.engine.name(name)));
    }

    /// Adds a column to the inner select. DuckDB skips files for a condition on a cast only if the
    /// cast is in the select that reads them.
    fn inner_column(&mut self, name: &str, expression: &str) {
        let name = self.engine.name(name);
        self.text(&name, expression);
        self.columns.typed.push(name);
    }

    fn in_path(&self, part: &Part) -> Option<String> {
        let template = &self.route.template;
        let regex = pattern::path_regex(template, Some(part));
        template.has(part).then(|| self.engine.extract(self.engine.path(), &regex, 1))
    }

    fn source(&self) -> Option<String> {
        self.in_path(&Part::Source).map(|name| self.engine.decode(&name))
    }

    /// `time` is the line's ISO time, if it has one.
    fn calendar(&mut self, time: Option<&str>) {
        let engine = self.engine;
        let mut numbers = vec![("hour", Part::Hour)];
        match [Part::Year, Part::Month, Part::Day].map(|part| self.in_path(&part)) {
            [Some(year), Some(month), Some(day)] => {
                let day = format!("concat(\n      {year}, '-',\n      {month}, '-',\n      {day})");
                self.inner_column("day", &engine.cast(&day, "DATE"));
            }
            _ => {
                numbers.splice(..0, [("year", Part::Year), ("month", Part::Month)]);
                if let Some(time) = time {
                    self.column("day", &engine.cast(&format!("substr({time}, 1, 10)"), "DATE"));
                }
            }
        }
        for (name, part) in numbers {
            if let Some(digits) = self.in_path(&part) {
                self.inner_column(name, &engine.cast(&digits, "INT"));
            }
        }
        if let Some(time) = time {
            self.column("instant", &engine.instant(time, self.route.format.rules.zone.name()));
        }
    }

    fn frames(&mut self) {
        let engine = self.engine;
        for (place, name) in ["time_text", "value_text", "flag_text"].iter().enumerate() {
            self.text(name, &engine.field(place + 2));
        }
        // Hive takes the id from the line. Taking it from the path would not make Hive skip files,
        // and needs `reflect`, which may be forbidden.
        let id = self.source().filter(|_| engine != Engine::Hive);
        self.inner_column("id", &id.unwrap_or_else(|| engine.field(1)));
        self.calendar(Some("time_text"));
        self.column("value", &engine.cast("value_text", VALUE));
        self.column("flag", &null_if("flag_text", "''"));
        self.column("time_text", "time_text");
        self.column("value_text", &null_if("value_text", "''"));
    }

    fn events(&mut self) {
        self.columns.texts.push("line".into());
        if let Some(source) = self.source() {
            self.inner_column("source", &source);
        }
        self.calendar(None);
        let is_typed = self.engine == Engine::Duckdb;
        self.column("event", if is_typed { "TRY_CAST(line AS JSON)" } else { "line" });
    }

    fn access_log(&mut self) {
        let engine = self.engine;
        let possessive = engine.possessive();
        // Each field has a pattern that captures only it, because DuckDB reads only nine groups.
        for name in LogLine::FIELDS {
            let pattern = LogLine::pattern(possessive, &[name]);
            self.text(&format!("{name}_text"), &engine.extract("line", &pattern, 1));
        }
        if let Some(source) = self.source() {
            self.inner_column("source", &source);
        }
        // `01/Aug/1995:00:00:01 -0400` is rewritten as an ISO time by character position, so the
        // result does not depend on the locale.
        let month = "instr('...jan.feb.mar.apr.may.jun.jul.aug.sep.oct.nov.dec', \
                     lower(substr(time_text, 4, 3)))";
        let month = format!("lpad(CAST(CAST({month} / 4 AS INT) AS STRING), 2, '0')");
        self.calendar(Some(&format!(
            "concat(substr(time_text, 8, 4), '-', {month}, '-', substr(time_text, 1, 2), 'T', \
             substr(time_text, 13, 8), substr(time_text, 22, 3), ':', substr(time_text, 25, 2))"
        )));
        let optional = |text: &str| null_if(text, "'', '-'");
        self.column("host", "host_text");
        self.column("ident", &optional("ident_text"));
        self.column("user_name", &optional("user_text"));
        self.column("request", "request_text");
        let second_word = format!("^[^ ]+{possessive} +([^ ]+{possessive})");
        self.column("url", &optional(&engine.extract("request_text", &second_word, 1)));
        self.column("status", &engine.cast("status_text", "INT"));
        self.column("bytes", &engine.cast("bytes_text", "BIGINT"));
        self.column("referer", &optional("referer_text"));
        self.column("agent", &optional("agent_text"));
        self.column("forwarded_for", &optional("forwarded_for_text"));
        self.column("extra", &optional("extra_text"));
    }
}
