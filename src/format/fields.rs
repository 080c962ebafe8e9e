//! What a format finds in a record, for a mapping to make frames of.

use std::borrow::Cow;

#[derive(Clone, Default)]
pub struct Field<'a> {
    pub text: Cow<'a, [u8]>,
    /// It is a JSON number, whose point is a decimal point whatever the settings say.
    pub is_number: bool,
}

impl<'a> Field<'a> {
    pub fn text(text: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { text: text.into(), is_number: false }
    }
}

/// What a record has at each of a mapping's fields.
pub type Fields<'a> = Vec<Option<Field<'a>>>;

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub fields: &'a [Option<Field<'a>>],
    /// That of a delimited line.
    pub separator: Option<u8>,
    /// What the header calls each of the mapping's fields. It is empty without a header.
    pub names: &'a [String],
}

impl<'a> Row<'a> {
    pub fn of(fields: &'a [Option<Field<'a>>]) -> Self {
        Self { fields, separator: None, names: &[] }
    }

    #[inline]
    pub fn get(&self, place: Option<usize>) -> Option<&'a [u8]> {
        Some(&self.fields[place?].as_ref()?.text)
    }
}
