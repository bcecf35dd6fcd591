//! Lines and numbers of the text formats.

use std::borrow::Cow;

use crate::error::{Error, Result, cause};

/// UTF-8, or UTF-16 with a byte-order mark. Other bytes become U+FFFD, which no number holds.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The text of a file that arrived whole, without the end-of-file mark of DOS.
pub(crate) fn whole(text: &str) -> Result<&str> {
    /// A shorter run of zeros may be the padding of a name.
    const DISK_BLOCK_BYTES: usize = 512;
    if !text.contains('\0') {
        return Ok(text.trim_end_matches('\x1a'));
    }
    if let [0, 1..=127, 0, 1..=127, ..] | [1..=127, 0, 1..=127, 0, ..] = text.as_bytes() {
        return Err(cause!("this is UTF-16 without a byte-order mark; save it as UTF-8"));
    }
    // Half of a UTF-16 zero is decoded as U+FFFD.
    let written = text.trim_end_matches(['\0', char::REPLACEMENT_CHARACTER]).len();
    let (error, before) = match text.find(&"\0".repeat(DISK_BLOCK_BYTES)) {
        Some(at) if at < written => (unfinished("has a block of"), &text[..at]),
        _ if text[written..].contains('\0') => (unfinished("ends in"), &text[..written]),
        _ => return Ok(text.trim_end_matches('\x1a')),
    };
    Err(error.at_line(line_after(before)))
}

/// A download or a copy first fills its file with zeros, and they stay where it did not get to.
pub(crate) fn unfinished(has: &str) -> Error {
    cause!("the file {has} zero bytes, as an unfinished download or copy does; get it again")
}

/// The number of the line that goes on after `before`.
pub(crate) fn line_after(before: &str) -> usize {
    1 + before.matches(['\n', '\r']).count() - before.matches("\r\n").count()
}

/// As much of a word as an error should quote.
pub(crate) fn excerpt(word: &str) -> String {
    word.chars().take(30).collect()
}

/// The lines, ended by LF, CRLF or CR, with their numbers from 1.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')))
}

pub(crate) fn number(word: &str) -> Result<f64> {
    word.parse().map_err(|_| cause!("{:?} is not a number", excerpt(word)))
}

pub(crate) fn count(word: &str) -> Result<usize> {
    word.parse().map_err(|_| cause!("{:?} is not a count", excerpt(word)))
}

/// The first three words as a finite position.
pub(crate) fn position<'a>(mut words: impl Iterator<Item = &'a str>) -> Result<[f64; 3]> {
    let mut next = || number(words.next().ok_or_else(|| cause!("a vertex needs 3 coordinates"))?);
    crate::model::finite([next()?, next()?, next()?])
}
