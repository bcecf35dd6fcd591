//! Numbers as spreadsheets write them, with a decimal point or a decimal comma.

use crate::error::{Result, cause};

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
}

impl Marks {
    pub fn read(&mut self, cell: &str, line: usize) -> Result<f64> {
        let value = parse(cell).ok_or_else(|| {
            let is_grouped =
                parse(&cell.replace([',', '.', ' ', '\'', '\u{a0}', '\u{202f}'], "")).is_some();
            let hint = if is_grouped { "; save the file without thousands separators" } else { "" };
            cause!("{cell:?} is not a number{hint}")
        })?;
        if let Some((whole, fraction)) = cell.split_once(',') {
            let whole = whole.trim_start_matches(['-', '+', '\u{2212}']);
            let might_group =
                (1..=3).contains(&whole.len()) && !whole.starts_with('0') && fraction.len() == 3;
            self.comma_is_decimal |= !might_group;
            self.comma.get_or_insert_with(|| (line, cell.to_owned()));
        } else if self.point.is_none() && cell.contains('.') {
            self.point = Some((line, cell.to_owned()));
        }
        Ok(value)
    }

    /// Semicolons between cells are the sign of a locale with a decimal comma.
    pub fn check(self, delimiter: u8) -> Result<()> {
        let Some((line, cell)) = self.comma else { return Ok(()) };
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
