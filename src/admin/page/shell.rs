//! Chooses a page's content, and puts the head and the search form around it.

use std::sync::Arc;

use hyper::{StatusCode, Uri};
use maud::{DOCTYPE, Markup, html};

use super::source;
use crate::admin::queries::Parameters;
use crate::admin::state::{Admin, Answer, whole};
use crate::http::{self, Failure};
use crate::read::source::QueryError;

const HTML: &str = "text/html; charset=utf-8";
pub const STYLE: &str = include_str!("style.css");

impl Admin {
    pub(in crate::admin) async fn page(self: &Arc<Self>, uri: &Uri) -> Result<Answer, Failure> {
        let (parameters, admin) = (Parameters::of(uri), self.clone());
        let content = match uri.path() {
            "/search" => source::search,
            "/source" => source::show,
            _ => {
                let status = self.status().await;
                return Ok(whole(http::reply(
                    StatusCode::OK,
                    HTML,
                    self.shell(&parameters, self.overview(&status, &parameters)).0,
                )));
            }
        };
        self.run(parameters, HTML, move |reader, parameters, out| {
            let content = content(reader, parameters)
                .unwrap_or_else(|error: QueryError| html! { p.trouble { (error) } });
            Ok(out.write_all(admin.shell(parameters, content).0.as_bytes())?)
        })
        .await
    }

    fn shell(&self, parameters: &Parameters, content: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if parameters.get("live").is_some() { meta http-equiv="refresh" content="5"; }
                    title { @if let Some(id) = parameters.get("id") { (id) " · " } "metergate" }
                    link rel="stylesheet" href="/style.css";
                    link rel="icon" href="data:,";
                }
                body {
                    header {
                        a.home href="/" { "metergate" }
                        form action="/search" role="search" {
                            input name="prefix" value=[parameters.get("prefix")] placeholder="An id, or its beginning" aria-label="Source";
                            @let streams = self.streams.get();
                            @if streams.len() > 1 {
                                select name="stream" aria-label="Stream" {
                                    @for name in streams.iter().map(|stream| &stream.route.name) {
                                        option selected[parameters.get("stream") == Some(name)] { (name) }
                                    }
                                }
                            }
                            button { "Find" }
                        }
                    }
                    main { (content) }
                }
            }
        }
    }
}
