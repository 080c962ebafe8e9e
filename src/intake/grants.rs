//! Stores a token's long list of sources once beside a day's rejects, and not in each of them.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::access::Listing;
use crate::frame::reject::NamedGrant;
use crate::journal::record::{Batch, Lines, Target};
use crate::journal::{Class, Log};
use crate::layout::reserved;

/// A list is stored again after this long, in case somebody has moved the day's rejects away.
const REPEAT_AFTER_MS: u64 = 3_600_000;

#[derive(Default)]
pub struct StoredGrants(Mutex<DayOfGrants>);

#[derive(Default)]
struct DayOfGrants {
    rejects_path: String,
    /// When each list was last stored.
    stored_ms: HashMap<String, u64>,
}

impl StoredGrants {
    /// Makes sure that `log` has `listing`, before a reject for `rejects_path` refers to it.
    pub(super) fn store(&self, listing: &Listing, rejects_path: &str, log: &Log, now_ms: u64) {
        let Some(name) = &listing.name else { return };
        let mut day = self.0.lock();
        if day.rejects_path != rejects_path {
            *day = DayOfGrants { rejects_path: rejects_path.into(), stored_ms: HashMap::new() };
        }
        if day.stored_ms.get(name).is_some_and(|&then| now_ms.abs_diff(then) < REPEAT_AFTER_MS) {
            return;
        }
        let grant = NamedGrant { grant: name.into(), allowed: listing.patterns.as_slice().into() };
        let (line, path) =
            (format!("{}\n", serde_json::json!(grant)), reserved::grants(rejects_path));
        let mut batch = Batch::default();
        batch.push(
            &Target { path: path.as_bytes(), key: 0..path.len() },
            Lines::default(),
            line.as_bytes(),
        );
        // If the log refuses it, the next reject of this token tries again.
        if log.append(&mut batch, Class::Meter, now_ms).is_ok() {
            day.stored_ms.insert(name.clone(), now_ms);
        }
    }
}
