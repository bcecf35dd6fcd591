//! Lines and numbers of the text formats.

use std::borrow::Cow;

use crate::error::{Result, cause};

/// UTF-8, or UTF-16 with a byte-order mark. Other bytes become U+FFFD, which no number holds.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Without the zeros or the DOS end-of-file mark that some programs leave at the end.
pub(crate) fn without_padding(text: &str) -> &str {
    text.trim_end_matches(['\0', '\x1a'])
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

/// The first three words as a finite position.
pub(crate) fn position<'a>(mut words: impl Iterator<Item = &'a str>) -> Result<[f64; 3]> {
    let mut next = || number(words.next().ok_or_else(|| cause!("a vertex needs 3 coordinates"))?);
    crate::model::finite([next()?, next()?, next()?])
}
