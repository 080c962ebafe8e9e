//! Finds files by following a path template. A directory is listed only where the template leaves
//! its next name open, so one source's files cost the same among any number of sources.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::{Error, Query, Result, Shelf};
use crate::format::template::{Part, bucket};
use crate::frame::id;
use crate::frame::time::{Date, MAX_OFFSET_SECONDS, Stamp, Zone};

/// A path, and what its names say about the time of the lines under it.
#[derive(Clone, Default)]
pub struct Place {
    pub path: String,
    /// Year, month, day and hour.
    known: [Option<u32>; 4],
}

impl Place {
    /// The first wall-clock time that it can hold.
    pub fn start(&self) -> Option<Stamp<'static>> {
        let [year, month, day, hour] = self.known;
        let date =
            Date::from_ymd_opt(year? as i32, month.unwrap_or(1), month.and(day).unwrap_or(1))?;
        Stamp::at_hour(date, month.and(day).and(hour).unwrap_or(0))
    }

    /// The Unix seconds that it can hold, whatever the offsets.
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

/// What one level of a template matches.
enum Level {
    Fixed(String),
    /// With, for each group, its place in `known`; or `None` for the source.
    Open(Regex, Vec<Option<usize>>),
}

impl Level {
    fn new(parts: &[Part], source: Option<&str>) -> Self {
        let (mut fixed, mut pattern, mut groups) = (Some(String::new()), String::new(), Vec::new());
        for part in parts {
            let mut text = Vec::new();
            match (part, source) {
                (Part::Text(literal), _) => text.extend(literal.bytes()),
                (Part::Source, Some(source)) => id::write_directory(source.as_bytes(), &mut text),
                (Part::Bucket, Some(source)) => text.extend(bucket(source.as_bytes())),
                _ => {}
            }
            let (open, group) = match (part, source) {
                (Part::Text(_), _) | (Part::Source | Part::Bucket, Some(_)) => ("", None),
                (Part::Source, None) => ("([A-Za-z0-9%][A-Za-z0-9%._-]*)", Some(None)),
                (Part::Bucket, None) => ("[0-9]{3}", None),
                (Part::Year, _) => ("([0-9]{4})", Some(Some(0))),
                (Part::Month, _) => ("([0-9]{2})", Some(Some(1))),
                (Part::Day, _) => ("([0-9]{2})", Some(Some(2))),
                (Part::Hour, _) => ("([0-9]{2})", Some(Some(3))),
                (Part::Instance { dot: true }, _) => (r"(?:\.[A-Za-z0-9_-]+)?", None),
                (Part::Instance { dot: false }, _) => ("[A-Za-z0-9_-]*", None),
            };
            let text = String::from_utf8_lossy(&text);
            fixed = fixed.filter(|_| open.is_empty()).map(|before| before + &text);
            pattern += &(regex::escape(&text) + open);
            groups.extend(group);
        }
        fixed.map_or_else(
            || Self::Open(Regex::new(&format!("^{pattern}$")).expect("a valid pattern"), groups),
            Self::Fixed,
        )
    }

    /// The places below `parent`, each with the source's directory name if this level has it.
    fn expand(
        &self,
        shelf: &Shelf,
        parent: &Place,
        mut visit: impl FnMut(Place, Option<&str>),
    ) -> Result<()> {
        let (pattern, groups) = match self {
            Self::Fixed(name) => {
                visit(parent.child(name), None);
                return Ok(());
            }
            Self::Open(pattern, groups) => (pattern, groups),
        };
        shelf.check_time()?;
        for name in
            shelf.store.list(&parent.path)?.iter().filter(|name| !name.starts_with(['_', '.']))
        {
            let Some(found) = pattern.captures(name) else { continue };
            let (mut place, mut source) = (parent.child(name), None);
            for (group, text) in groups.iter().zip(found.iter().skip(1).flatten()) {
                match group {
                    Some(index) => place.known[*index] = text.as_str().parse().ok(),
                    None => source = Some(text.as_str()),
                }
            }
            visit(place, source);
        }
        Ok(())
    }
}

impl Query<'_> {
    /// The files that can hold a line of the range, earliest first.
    pub(super) fn files(&self) -> Result<Vec<Place>> {
        let (mut places, mut passed_over) = (vec![Place::default()], false);
        for parts in &self.shelf.route.template.levels {
            let (level, mut below) = (Level::new(parts, Some(self.source)), Vec::new());
            for parent in &places {
                level.expand(&self.shelf, parent, |place, _| {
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
            return Err(Error::NoSource(self.source.into(), self.shelf.route.name.clone()));
        }
        places.sort_by_cached_key(|place| (place.reach(), place.path.clone()));
        Ok(places)
    }

    /// The last day that has a file, if the template knows days.
    pub fn last_day(&self) -> Result<Option<Date>> {
        Ok(self
            .files()?
            .last()
            .filter(|place| place.known[2].is_some())
            .and_then(Place::start)
            .map(|start| start.date()))
    }
}

impl Shelf<'_> {
    /// In order, the first `limit` ids that begin with `prefix` and come after `after`; and whether
    /// there are more.
    pub fn sources(&self, prefix: &str, after: &str, limit: usize) -> Result<(Vec<String>, bool)> {
        let levels = &self.route.template.levels;
        let depth = levels.iter().position(|parts| parts.contains(&Part::Source));
        let depth =
            depth.ok_or(Error::Invalid("this stream's template has no {source} to list".into()))?;
        let (mut places, mut first) = (vec![Place::default()], BTreeSet::new());
        for parts in &levels[..=depth] {
            let (level, mut below) = (Level::new(parts, None), Vec::new());
            for parent in &places {
                level.expand(self, parent, |place, name| {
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
