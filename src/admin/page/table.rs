//! A table that scrolls sideways on a narrow screen.

use maud::{Markup, html};

pub fn table<R: IntoIterator<Item: maud::Render>>(
    class: &str,
    header: &[&str],
    rows: impl IntoIterator<Item = R>,
) -> Markup {
    html! {
        div.scroll { table class=(class) {
            tr { @for name in header { th { (name) } } }
            @for row in rows { tr { @for cell in row { td { (cell) } } } }
        } }
    }
}
