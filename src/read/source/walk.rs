//! Finds files by following a path template. A directory is listed only where the template does not
//! fix the next name, so finding one source's files costs the same however many sources exist.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;

use super::{Query, QueryError, QueryResult, StreamReader};
use crate::frame::time::{Date, MAX_OFFSET_SECONDS, Stamp, Zone};
use crate::layout::Part;
use crate::layout::pattern::NamePattern;

const CALENDAR: [Part; 4] = [Part::Year, Part::Month, Part::Day, Part::Hour];

/// A path, and what its names say about the time of the lines under it.
#[derive(Clone, Default)]
pub struct DatedPath {
    pub path: String,
    /// The value of each of [`CALENDAR`].
    known: [Option<u32>; 4],
}

impl DatedPath {
    /// The earliest wall-clock time that a line under this path can have.
    pub fn start(&self) -> Option<Stamp<'static>> {
        let [year, month, day, hour] = self.known;
        let date =
            Date::from_ymd_opt(year? as i32, month.unwrap_or(1), month.and(day).unwrap_or(1))?;
        Stamp::at_hour(date, month.and(day).and(hour).unwrap_or(0))
    }

    /// The range of Unix seconds that lines under this path can have, allowing for any UTC offset.
    pub fn reach(&self) -> (i64, i64) {
        let hours = match self.known {
            [_, None, ..] => 366 * 24,
            [_, _, None, _] => 31 * 24,
            [.., None] => 24,
            _ => 1,
        };
        let start = self.start().map(|start| start.unix_seconds(Zone::UTC));
        start.map_or((i64::MIN, i64::MAX), |start| {
            (start - MAX_OFFSET_SECONDS, start + hours * 3600 + MAX_OFFSET_SECONDS)
        })
    }

    fn child(&self, name: &str) -> Self {
        Self {
            path: if self.path.is_empty() { name.into() } else { format!("{}/{name}", self.path) },
            known: self.known,
        }
    }
}

impl StreamReader<'_> {
    /// Visits the paths below `parent` that fit `pattern`, each with the source's directory name
    /// if this level has it.
    fn expand(
        &self,
        pattern: &NamePattern,
        parent: &DatedPath,
        mut visit: impl FnMut(DatedPath, Option<&str>),
    ) -> QueryResult<()> {
        if let NamePattern::Fixed(name) = pattern {
            visit(parent.child(name), None);
            return Ok(());
        }
        self.check_time()?;
        for name in
            self.store.list(&parent.path)?.iter().filter(|name| !name.starts_with(['_', '.']))
        {
            let Some(parts) = pattern.read(name) else { continue };
            let (mut place, mut source) = (parent.child(name), None);
            for (part, text) in parts {
                match CALENDAR.iter().position(|known| known == part) {
                    Some(index) => place.known[index] = text.parse().ok(),
                    None => source = source.or((*part == Part::Source).then_some(text)),
                }
            }
            visit(place, source);
        }
        Ok(())
    }
}

impl Query<'_> {
    /// The files that can hold a line of the range, earliest first.
    pub(super) fn files(&self) -> QueryResult<Vec<DatedPath>> {
        let (mut places, mut passed_over) = (vec![DatedPath::default()], false);
        for parts in &self.reader.route.template.levels {
            let (level, mut below) = (NamePattern::new(parts, Some(self.source)), Vec::new());
            for parent in &places {
                self.reader.expand(&level, parent, |place, _| {
                    let (earliest, latest) = place.reach();
                    match earliest < self.to.seconds && latest > self.from.seconds {
                        true => below.push(place),
                        false => passed_over = true,
                    }
                })?;
            }
            places = below;
        }
        if places.is_empty() && !passed_over {
            return Err(QueryError::NoSource(self.source.into(), self.reader.route.name.clone()));
        }
        places.sort_by_cached_key(|place| (place.reach(), place.path.clone()));
        Ok(places)
    }

    /// The last day that has a file, if the template includes the day.
    pub fn last_day(&self) -> QueryResult<Option<Date>> {
        Ok(self
            .files()?
            .last()
            .filter(|place| place.known[2].is_some())
            .and_then(DatedPath::start)
            .map(|start| start.date()))
    }
}

impl StreamReader<'_> {
    /// Returns, in order, the first `limit` ids that begin with `prefix` and sort after `after`,
    /// and whether there are more.
    pub fn sources(
        &self,
        prefix: &str,
        after: &str,
        limit: usize,
    ) -> QueryResult<(Vec<String>, bool)> {
        let levels = &self.route.template.levels;
        let depth = levels.iter().position(|parts| parts.contains(&Part::Source));
        let depth = depth
            .ok_or(QueryError::Invalid("this stream's template has no {source} to list".into()))?;
        let (mut places, mut first) = (vec![DatedPath::default()], BTreeSet::new());
        for parts in &levels[..=depth] {
            let (level, mut below) = (NamePattern::new(parts, None), Vec::new());
            for parent in &places {
                self.expand(&level, parent, |place, name| {
                    let Some(name) = name else { return below.push(place) };
                    let id = percent_decode_str(name).decode_utf8_lossy();
                    if id.starts_with(prefix)
                        && *id > *after
                        && first.insert(id.into_owned())
                        && first.len() > limit + 1
                    {
                        first.pop_last();
                    }
                })?;
            }
            places = below;
        }
        let more = first.len() > limit;
        Ok((first.into_iter().take(limit).collect(), more))
    }
}
