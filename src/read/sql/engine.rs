//! How each engine spells things.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Engine {
    Spark,
    Hive,
    Duckdb,
}

impl Engine {
    pub(super) fn preamble(self) -> Option<&'static str> {
        (self == Self::Hive).then_some(
            "SET mapreduce.input.fileinputformat.input.dir.recursive=true;\n\
             SET hive.mapred.supports.subdirectories=true;\n",
        )
    }

    /// A string literal.
    pub fn text(self, text: &str) -> String {
        if self == Self::Duckdb {
            return format!("'{}'", text.replace('\'', "''"));
        }
        let mut quoted = String::from("'");
        for c in text.chars() {
            // Their shells count quotes, cut at `;` and expand `${…}` before they parse.
            let is_special = matches!(c, '\'' | '"' | ';') || (c == '{' && quoted.ends_with('$'));
            match c {
                '\\' => quoted += r"\\",
                _ if is_special || c.is_ascii_control() => quoted += &format!("\\{:03o}", c as u8),
                _ => quoted.push(c),
            }
        }
        quoted + "'"
    }

    /// An identifier.
    pub fn name(self, name: &str) -> String {
        let quote = if self == Self::Duckdb { "\"" } else { "`" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    /// The path of a line's file.
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Spark => "_metadata.file_path",
            Self::Hive => "INPUT__FILE__NAME",
            Self::Duckdb => "filename",
        }
    }

    pub(super) fn matches(self, text: &str, pattern: &str) -> String {
        match self {
            Self::Duckdb => format!("regexp_matches({text}, {})", self.text(pattern)),
            Self::Spark | Self::Hive => format!("{text} RLIKE {}", self.text(pattern)),
        }
    }

    pub(super) fn extract(self, text: &str, pattern: &str, group: usize) -> String {
        // Java's `.` stops at Unicode's line ends, which a log line may hold.
        format!("regexp_extract({text}, {}, {group})", self.text(&format!("(?s){pattern}")))
    }

    /// A frame's field, counted from 1. One that is missing is empty or NULL.
    pub(super) fn field(self, number: usize) -> String {
        match self {
            Self::Hive => format!("split(line, ',')[{}]", number - 1),
            Self::Spark | Self::Duckdb => format!("split_part(line, ',', {number})"),
        }
    }

    /// NULL for what does not fit, so that one odd line cannot fail every query.
    pub(super) fn cast(self, text: &str, to: &str) -> String {
        format!("{}({text} AS {to})", if self == Self::Hive { "CAST" } else { "TRY_CAST" })
    }

    /// The id that a directory's name stands for.
    pub(super) fn decode(self, name: &str) -> String {
        match self {
            Self::Duckdb => format!("url_decode({name})"),
            // Its paths are URIs, in which each `%` is escaped again.
            Self::Spark => format!("url_decode(url_decode({name}))"),
            Self::Hive => format!("reflect('java.net.URLDecoder', 'decode', {name}, 'UTF-8')"),
        }
    }

    /// The instant of an ISO time, whatever the zone of the engine's session.
    pub(super) fn instant(self, time: &str, zone: &str) -> String {
        let has_offset = self.matches(time, "(Z|[-+][0-9]{2}:[0-9]{2})$");
        let zone = self.text(zone);
        let (with, without) = match self {
            Self::Duckdb => (
                self.cast(time, "TIMESTAMPTZ"),
                format!("timezone({zone}, {})", self.cast(time, "TIMESTAMP")),
            ),
            Self::Spark => (
                self.cast(time, "TIMESTAMP"),
                self.cast(&format!("concat({time}, ' ', {zone})"), "TIMESTAMP"),
            ),
            Self::Hive => {
                let clock = self.extract(time, "^.{19}[.0-9]*", 0);
                let clock = self.cast(&format!("translate({clock}, 'T', ' ')"), "TIMESTAMP");
                let offset = self.extract(time, "[-+][0-9]{2}:[0-9]{2}$", 0);
                (
                    format!("to_utc_timestamp({clock}, concat('GMT', {offset}))"),
                    format!("to_utc_timestamp({clock}, {zone})"),
                )
            }
        };
        format!("CASE WHEN {has_offset}\n    THEN {with}\n    ELSE {without} END")
    }
}
