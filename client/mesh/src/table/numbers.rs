//! Numbers as spreadsheets write them, with a decimal point or a decimal comma.

use crate::error::{Result, cause};

/// Whether a mark between these digits might separate thousands.
fn might_group((whole, fraction): (&str, &str)) -> bool {
    let whole = whole.trim_start_matches(['-', '+', '\u{2212}']);
    (1..=3).contains(&whole.len())
        && !whole.starts_with('0')
        && fraction.len() == 3
        && fraction.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn parse(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| cell.replace(',', ".").replace('\u{2212}', "-").parse().ok())
}

/// Gathers, over a whole file, whether its commas and points are decimal marks. Either might
/// separate thousands instead, and a wrong guess would be off by a factor of 1,000.
#[derive(Default)]
pub(super) struct Marks {
    /// The line and text of the first number with each mark.
    comma: Option<(usize, String)>,
    point: Option<(usize, String)>,
    /// Whether some comma cannot be a thousands separator.
    comma_is_decimal: bool,
    point_is_decimal: bool,
    /// Whether some number is written in digits alone.
    has_whole: bool,
}

impl Marks {
    pub fn read(&mut self, cell: &str, line: usize) -> Result<f64> {
        let value = parse(cell).ok_or_else(|| {
            let is_grouped =
                parse(&cell.replace([',', '.', ' ', '\'', '\u{a0}', '\u{202f}'], "")).is_some();
            let hint = if is_grouped { "; save the file without thousands separators" } else { "" };
            cause!("{cell:?} is not a number{hint}")
        })?;
        if let Some(parts) = cell.split_once(',') {
            self.comma_is_decimal |= !might_group(parts);
            self.comma.get_or_insert_with(|| (line, cell.to_owned()));
        } else if let Some(parts) = cell.split_once('.') {
            self.point_is_decimal |= !might_group(parts);
            self.point.get_or_insert_with(|| (line, cell.to_owned()));
        } else {
            self.has_whole |= value.is_finite();
        }
        Ok(value)
    }

    pub fn has_fractions(&self) -> bool {
        self.comma.is_some() || self.point.is_some()
    }

    /// Semicolons between cells are the sign of a locale with a decimal comma.
    pub fn check(self, delimiter: u8) -> Result<()> {
        let Some((line, cell)) = self.comma else {
            // A program that writes 1.500 for one and a half also writes 2.000 for two.
            let doubtful = delimiter == b';' && !self.point_is_decimal && self.has_whole;
            return self.point.filter(|_| doubtful).map_or(Ok(()), |(line, cell)| {
                Err(cause!(
                    "the point in {cell:?} may mark decimals or thousands; save the file with commas between cells and no thousands separators"
                )
                .at_line(line))
            });
        };
        let error = match self.point {
            Some((other_line, other)) => cause!(
                "{cell:?} has a comma but {other:?} on line {other_line} has a point; save the file with one decimal mark and no thousands separators"
            ),
            None if self.comma_is_decimal || delimiter == b';' => return Ok(()),
            None => cause!(
                "the comma in {cell:?} may mark decimals or thousands; save the file with decimal points and no thousands separators"
            ),
        };
        Err(error.at_line(line))
    }
}
