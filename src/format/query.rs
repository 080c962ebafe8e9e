//! Readings in a URL's parameters. A `+` stays a `+`, as it does in an offset or an exponent.

use super::fields::{Field, Fields};
use super::mapping::Mapping;
use super::url::parameter;

pub fn pick<'a>(mapping: &Mapping, query: &'a [u8], fields: &mut Fields<'a>) {
    fields.clear();
    fields.extend(mapping.fields.iter().map(|name| parameter(query, name).map(Field::text)));
    // A `+` between the date and the time can only be a form-encoded space.
    if let Some(time) = mapping
        .time
        .and_then(|place| fields[place].as_mut())
        .filter(|time| time.text.get(10) == Some(&b'+'))
    {
        time.text.to_mut()[10] = b' ';
    }
}
