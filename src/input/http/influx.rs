//! What InfluxDB's clients expect of a server, apart from reading line protocol: the write paths of
//! versions 1 to 3, and the calls that they make before they write.

use hyper::header::{ALLOW, HeaderValue};
use hyper::{Method, StatusCode, Uri};
use serde_json::json;

use crate::config::Route;
use crate::format::{Kind, url};
use crate::http::{self, Failure, Reply};
use crate::intake::Stream;

const WRITE_V3: &str = "/api/v3/write_lp";
/// `/write` is last, because the path of version 2 ends with it too.
const WRITE_PATHS: [&str; 3] = [WRITE_V3, "/api/v2/write", "/write"];
/// Clients of versions 1 and 2 both accept this release.
const VERSION: &str = "1.8.10";

/// A call that stores nothing.
#[derive(Clone, Copy)]
pub enum InfluxCall {
    Ping,
    Health,
    Query,
}

/// What comes before the write path, if the route has one of InfluxDB's.
fn base(route: &Route) -> Option<&str> {
    WRITE_PATHS.iter().find_map(|path| route.path.strip_suffix(path))
}

fn influx_routes(streams: &[Stream]) -> impl Iterator<Item = (usize, &Route)> {
    let routes = streams.iter().map(|stream| &stream.route).enumerate();
    routes.filter(|(_, route)| route.format.kind == Kind::Influx)
}

/// The stream for which `path` is another version's write path, and the id in `path`, if any.
pub fn find_alias<'a>(streams: &[Stream], path: &'a str) -> Option<(usize, Option<&'a str>)> {
    influx_routes(streams).find_map(|(index, route)| {
        let below = path.strip_prefix(base(route)?)?;
        let rest = WRITE_PATHS.iter().find_map(|write| below.strip_prefix(write))?;
        Some((index, route.matches_rest(rest)?))
    })
}

/// Version 3 guesses the unit of a timestamp, where the others assume nanoseconds.
#[inline]
pub fn guesses_precision(route: &Route, uri: &Uri) -> bool {
    route.format.kind == Kind::Influx && uri.path().contains(WRITE_V3)
}

impl InfluxCall {
    pub fn find(streams: &[Stream], path: &str) -> Option<Self> {
        influx_routes(streams).find_map(|(_, route)| {
            match path.strip_prefix(base(route).unwrap_or(""))?.trim_end_matches('/') {
                "/ping" => Some(Self::Ping),
                "/health" => Some(Self::Health),
                "/query" => Some(Self::Query),
                _ => None,
            }
        })
    }

    /// `parameters` are those of the URL and of the body. Only a query looks at them.
    pub fn answer(self, method: &Method, parameters: &[u8]) -> Reply {
        let reads = matches!(*method, Method::GET | Method::HEAD);
        let mut reply = match self {
            Self::Ping if reads => {
                let mut reply = Reply::default();
                *reply.status_mut() = StatusCode::NO_CONTENT;
                reply
            }
            Self::Health if reads => {
                let health = json!({
                    "name": "metergate",
                    "message": "ready for writes",
                    "status": "pass",
                    "checks": [],
                    "version": VERSION,
                });
                http::json(StatusCode::OK, &health)
            }
            Self::Query if reads || method == Method::POST => query(parameters),
            Self::Query => not_allowed("GET, HEAD, POST"),
            Self::Ping | Self::Health => not_allowed("GET, HEAD"),
        };
        reply.headers_mut().insert("x-influxdb-version", HeaderValue::from_static(VERSION));
        reply
    }
}

fn not_allowed(methods: &'static str) -> Reply {
    let mut reply = Failure::new(StatusCode::METHOD_NOT_ALLOWED, "use GET").reply();
    reply.headers_mut().insert(ALLOW, HeaderValue::from_static(methods));
    reply
}

/// Clients create their database before they write. There is nothing to create, so that succeeds.
fn query(parameters: &[u8]) -> Reply {
    let text = url::parameters(parameters).find(|one| one.is("q")).map(|one| one.of_form().1);
    let (text, mut quoted) = (text.unwrap_or_default(), false);
    let statements = text.split(|letter| {
        quoted ^= letter == '"';
        letter == ';' && !quoted
    });
    let statements: Vec<_> = statements.filter(|one| !one.trim().is_empty()).collect();
    if statements.is_empty() || !statements.iter().all(|one| creates_a_database(one)) {
        let message = "metergate only takes writes, so q must be CREATE DATABASE; \
                       its admin listener gives out readings";
        return Failure::new(StatusCode::BAD_REQUEST, message).reply();
    }
    let results: Vec<_> = (0..statements.len()).map(|id| json!({ "statement_id": id })).collect();
    http::json(StatusCode::OK, &json!({ "results": results }))
}

fn creates_a_database(statement: &str) -> bool {
    let mut words = statement.split_whitespace();
    let mut next_is = |word| words.next().is_some_and(|found| found.eq_ignore_ascii_case(word));
    next_is("create") && next_is("database") && words.next().is_some()
}
