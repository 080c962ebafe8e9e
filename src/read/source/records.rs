//! A source's lines in a range, in order of their instants.

use std::collections::HashSet;

use super::walk::DatedPath;
use super::{Query, QueryError, QueryResult};
use crate::format::LogLine;
use crate::frame::time::{Date, Moment, Stamp};
use crate::layout::Part;
use crate::layout::Shape;
use crate::store::each_line;

pub struct StoredRecord {
    pub moment: Moment,
    /// The date as written in the record's timestamp: `2013-04-26T23:30:00-05:00` is on 26 April.
    pub day: Date,
    /// The line as it is stored, without its line end.
    pub line: Box<str>,
}

impl StoredRecord {
    /// A frame's time, value and flag.
    pub fn frame(&self) -> (&str, &str, Option<&str>) {
        let mut fields = self.line.splitn(4, ',').skip(1);
        (fields.next().unwrap_or_default(), fields.next().unwrap_or_default(), fields.next())
    }

    fn weight(&self) -> usize {
        self.line.len() + 2 * size_of::<Self>()
    }
}

impl Query<'_> {
    pub fn shape(&self) -> Shape {
        self.reader.route.format.kind.shape()
    }

    /// Records of one instant come in the order in which they were stored.
    pub fn each(&self, mut visit: impl FnMut(StoredRecord) -> QueryResult<()>) -> QueryResult<()> {
        if self.shape() != Shape::Frames && !self.reader.route.template.has(&Part::Source) {
            return Err(QueryError::Invalid(
                "this stream's template has no {source} to go by".into(),
            ));
        }
        let (files, mut waiting, mut weight) = (self.files()?, Vec::<StoredRecord>::new(), 0);
        let mut seen_once = HashSet::new();
        for (index, file) in files.iter().enumerate() {
            let mut count = 0u32;
            each_line(self.reader.store, &file.path, 0, |line| {
                count = count.wrapping_add(1);
                if count % 4096 == 1 {
                    self.reader.check_time()?;
                }
                let Some(record) = self.read(line, file, &mut seen_once) else { return Ok(()) };
                weight += record.weight();
                waiting.push(record);
                match weight > self.reader.memory_bytes {
                    true => {
                        Err(QueryError::TooMuch("these days have too many records to put in order"))
                    }
                    false => Ok(()),
                }
            })?;
            // No later file can hold a record before `settled`, so earlier records can be emitted.
            let settled = files.get(index + 1).map_or(i64::MAX, |next| next.reach().0);
            if settled > file.reach().0 {
                waiting.sort_by_key(|record| record.moment);
                for record in waiting
                    .drain(..waiting.partition_point(|record| record.moment.seconds < settled))
                {
                    weight -= record.weight();
                    visit(record)?;
                }
            }
        }
        Ok(())
    }

    /// Returns `None` for a line that is out of range, belongs to another source, or was not
    /// written by the gateway.
    fn read(
        &self,
        line: &[u8],
        file: &DatedPath,
        seen_once: &mut HashSet<Moment>,
    ) -> Option<StoredRecord> {
        let (format, mut buffer) = (&self.reader.route.format, Vec::new());
        let line = str::from_utf8(line).ok()?;
        let parse = |time: &'_ str| {
            Stamp::parse(time.as_bytes(), &format.rules)
                .ok()
                .map(|stamp| (stamp.moments(format.rules.zone), stamp.date()))
        };
        let ((first, second), day) = match self.shape() {
            Shape::Frames => {
                parse(line.strip_prefix(self.source)?.strip_prefix(',')?.split_once(',')?.0)?
            }
            Shape::AccessLog => parse(LogLine::parse(line.as_bytes())?.time)?,
            // An event that was filed by its time of receipt has no time of its own, so it takes
            // the time from its file's path.
            Shape::Events => {
                let mut fields = Vec::new();
                let stamp = format.event_time(line, &mut fields, &mut buffer).or(file.start())?;
                (stamp.moments(format.rules.zone), stamp.date())
            }
        };
        // When the clocks go back, a wall-clock time occurs twice and a meter reports it twice. The
        // first such frame gets the earlier instant, and a repeat the later one.
        let moment = second
            .filter(|_| self.shape() == Shape::Frames && !seen_once.insert(first))
            .unwrap_or(first);
        (self.from..self.to).contains(&moment).then(|| StoredRecord {
            moment,
            day,
            line: line.into(),
        })
    }
}
