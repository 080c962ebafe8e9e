//! Makes a file readable as text, and more than once where that is needed.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Result;
use tempfile::NamedTempFile;

use super::text_file::TextFile;
use super::workbook;
use crate::format::Format;

pub struct Opener<'a> {
    pub name: &'a Path,
    format: &'a Format,
    /// What came through a pipe, or a workbook's sheet as text.
    copy: Option<NamedTempFile>,
    /// The text is in the stream's `encoding`. A workbook has its own.
    is_encoded: bool,
}

impl<'a> Opener<'a> {
    /// With `reads_twice`, a pipe is read to its end first.
    pub fn new(
        name: &'a Path,
        format: &'a Format,
        sheet: Option<&str>,
        reads_twice: bool,
    ) -> Result<Self> {
        let mut opener = Self { name, format, copy: None, is_encoded: true };
        if reads_twice && !opener.can_reopen() {
            let mut copy = NamedTempFile::new()?;
            match name == "-" {
                true => io::copy(&mut io::stdin(), &mut copy)?,
                false => io::copy(&mut File::open(name)?, &mut copy)?,
            };
            opener.copy = Some(copy);
        }
        let mut magic = Vec::new();
        if opener.can_reopen()
            && File::open(opener.path())?.take(4).read_to_end(&mut magic).is_ok()
            && magic == b"PK\x03\x04"
        {
            let text = NamedTempFile::new()?;
            workbook::write_text(opener.path(), sheet, text.as_file())?;
            (opener.copy, opener.is_encoded) = (Some(text), false);
        }
        Ok(opener)
    }

    fn path(&self) -> &Path {
        self.copy.as_ref().map_or(self.name, NamedTempFile::path)
    }

    pub fn can_reopen(&self) -> bool {
        self.path() != "-" && self.path().is_file()
    }

    pub fn open(&self) -> Result<TextFile<'a>> {
        let encoding = self.format.settings().encoding.filter(|_| self.is_encoded);
        let mut input =
            TextFile::open(self.path(), self.format, encoding.map(|encoding| encoding.0))?;
        input.bar.set_prefix(self.name.display().to_string());
        input.may_grow &= self.copy.is_none();
        Ok(input)
    }
}
