//! Finding a source, and what it has sent.

use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::chart::Chart;
use super::table::table;
use crate::admin::queries::Parameters;
use crate::frame::time::{Date, Moment, Stamp, Zone, days_after};
use crate::layout::Shape;
use crate::read::source::{Day, Query, QueryResult, StreamReader};

const FOUND_AT_ONCE: usize = 200;
const MAX_ROWS: usize = 1000;

fn link(path: &str, pairs: &[(&str, &str)]) -> String {
    format!(
        "{path}?{}",
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    )
}

pub fn search(reader: StreamReader, parameters: &Parameters) -> QueryResult<Markup> {
    let (prefix, stream) =
        (parameters.get("prefix").unwrap_or("").trim(), ("stream", &reader.route.name[..]));
    let (sources, more) =
        reader.sources(prefix, parameters.get("after").unwrap_or(""), FOUND_AT_ONCE)?;
    Ok(html! {
        h1 { "Sources" }
        @if sources.is_empty() { p { "No id begins with “" (prefix) "”. Letter case matters." } }
        ul.sources { @for id in &sources { li { a href=(link("/source", &[("id", id), stream])) { (id) } } } }
        @if let Some(last) = sources.last().filter(|_| more) {
            a href=(link("/search", &[("prefix", prefix), ("after", last), stream])) { "More" }
        }
    })
}

pub fn show(reader: StreamReader, parameters: &Parameters) -> QueryResult<Markup> {
    let id = parameters.get("id").unwrap_or("");
    let (mut from, mut to) = (
        parameters.get("from").unwrap_or("").to_owned(),
        parameters.get("to").unwrap_or("").to_owned(),
    );
    if from.is_empty()
        && to.is_empty()
        && let Some(last) = reader.query(id, None, None)?.last_day()?
    {
        (from, to) = (days_after(last, -6).to_string(), days_after(last, 1).to_string());
    }
    let (stream, by) = (&reader.route.name[..], parameters.get("by"));
    let counted = reader.route.format.kind.shape() != Shape::Frames;
    let content = reader
        .query(id, Some(&from), Some(&to))
        .and_then(|query| if counted { counts(&query, by) } else { readings(&query) });
    let csv = |what, by| {
        let path = format!("/api/sources/{}/{what}", utf8_percent_encode(id, NON_ALPHANUMERIC));
        link(
            &path,
            &[("stream", stream), ("from", &from), ("to", &to), ("by", by), ("format", "csv")],
        )
    };
    Ok(html! {
        h1 { (id) }
        form.range action="/source" {
            input type="hidden" name="id" value=(id);
            input type="hidden" name="stream" value=(stream);
            label { "From " input type="date" name="from" value=(from); }
            label { "until before " input type="date" name="to" value=(to); }
            @if counted { label { "count by " input name="by" value=[by] placeholder="section, or a /pointer"; } }
            button { "Show" }
            a href=(csv("frames", "")) download={ (id) ".csv" } { "Download the records" }
            a href=(csv("days", by.unwrap_or(""))) download={ (id) "-days.csv" } { "Download the days" }
        }
        (content.unwrap_or_else(|error| html! { p.trouble { (error) } }))
    })
}

fn rows<R: IntoIterator<Item = String>>(
    header: &[&str],
    rows: impl ExactSizeIterator<Item = R>,
) -> Markup {
    let count = rows.len();
    html! {
        @if count == 0 { p { "Nothing in this range." } } @else { (table("numbers", header, rows.take(MAX_ROWS))) }
        @if count > MAX_ROWS { p { "The download has all " (count) " rows." } }
    }
}

fn counts(query: &Query, by: Option<&str>) -> QueryResult<Markup> {
    let counts = query
        .counts(by)?
        .into_iter()
        .map(|row| [row.day.to_string(), row.value, row.count.to_string()]);
    Ok(rows(&["day", by.unwrap_or(""), "count"], counts))
}

fn readings(query: &Query) -> QueryResult<Markup> {
    let (days, zone) = (query.days()?, query.reader.route.format.rules.zone);
    let plotted = days
        .first()
        .zip(days.last())
        .map(|(first, last)| plot(query, first.day, last.day, first.interval_seconds, zone));
    let cells = days.iter().map(|day| {
        // The times lose their date, which the first column shows. The interval column is dropped
        // because it is the same in every row.
        let mut cells = day.cells();
        cells[6..8].iter_mut().for_each(|time| *time = time.get(11..).unwrap_or_default().into());
        cells.into_iter().take(12)
    });
    Ok(html! {
        @if let Some(chart) = plotted.transpose()? {
            (chart)
            p.note {
                "Times are in " (zone) ". Shading marks gaps and empty values."
                @if let Some(seconds) = days[0].interval_seconds { " It usually reports every " (humantime::format_duration(std::time::Duration::from_secs_f64(seconds))) "." }
            }
        }
        (rows(&Day::COLUMNS[..12], cells))
    })
}

fn plot(
    query: &Query,
    first: Date,
    last: Date,
    usual: Option<f64>,
    zone: Zone,
) -> QueryResult<Markup> {
    let edge = |bound: Moment, open, day| {
        if bound == open { Stamp::midnight(day).moment(zone) } else { bound }.as_f64()
    };
    let (start, end) =
        (edge(query.from, Moment::MIN, first), edge(query.to, Moment::MAX, days_after(last, 1)));
    // The x axis counts from `start`, so that ticks fall on the same time of day as `start`.
    let (mut chart, mut previous) = (Chart::new(0.0, end - start), 0.0);
    let is_gap = |from: f64, to: f64| usual.is_some_and(|usual| Day::is_gap(to - from, usual));
    query.each(|record| {
        let x = record.moment.as_f64() - start;
        if is_gap(previous, x) {
            chart.gap(previous, x);
        }
        match record.frame().1.parse::<f64>() {
            Ok(value) if value.abs() < 1e150 => chart.point(x, value),
            _ => chart.gap(x, x),
        }
        previous = x;
        Ok(())
    })?;
    if is_gap(previous, end - start) {
        chart.gap(previous, end - start);
    }
    let in_days = end - start > 2.0 * 86_400.0;
    Ok(chart.draw(280, if in_days { 86_400.0 } else { 3600.0 }, |x| {
        // Adding an hour keeps a tick's label on the right day when the clocks change.
        let stamp = Stamp::from_unix((start + x) as i64 + if in_days { 3600 } else { 0 }, zone);
        stamp.map_or(String::new(), |stamp| {
            if in_days {
                stamp.date().to_string()
            } else {
                format!("{}:00", String::from_utf8_lossy(&stamp.hour()))
            }
        })
    }))
}
