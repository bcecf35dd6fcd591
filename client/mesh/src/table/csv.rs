//! Delimited text as people save it.

use std::ops::RangeInclusive;

use csv::StringRecord;

use super::columns::{Column, Places, expected_widths, places_by_width};
use super::numbers::{self, Marks};
use crate::error::{Error, Result, cause};
use crate::text;

/// A comma comes after the delimiters that go with decimal commas. Space stands for any run of
/// white space.
const DELIMITERS: [u8; 5] = [b';', b'\t', b'|', b',', b' '];
/// How far down the table may begin, in rows that are not blank.
const MAX_TITLE_ROWS: usize = 100;

pub(super) fn read<const N: usize>(bytes: &[u8], columns: &[Column; N]) -> Result<Vec<[f64; N]>> {
    let text = text::decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
    let text = text::whole(&text)?;
    let start_with = |delimiter| {
        let mut rows = rows(text, delimiter).take(MAX_TITLE_ROWS);
        rows.find(|row| row.is_data() || row.is_header(columns)).map(|row| (row, delimiter))
    };
    let (first, delimiter) = DELIMITERS
        .into_iter()
        .filter_map(start_with)
        .min_by_key(|(row, with)| (*with == b' ', row.line, std::cmp::Reverse(row.fit(columns))))
        .ok_or_else(|| {
            cause!("no table found: the columns must be {}", expected_widths(columns))
        })?;

    let has_header = !first.is_data();
    let (places, width) = if has_header {
        // NumPy writes "# " before the headings, which among spaces is a cell that no row has.
        let mark = usize::from(delimiter == b' ' && &first.cells[0] == "#");
        let places = first.places_by_name(columns).map_err(|error| error.at_line(first.line))?;
        (places.map(|place| place.map(|place| place - mark)), first.cells.len() - mark)
    } else {
        check_titles(text, delimiter, &first, columns)?;
        let places =
            first.places_by_position(columns).map_err(|error| error.at_line(first.line))?;
        (places, first.width())
    };
    // Spaces cannot mark an empty cell, so in a short row any column may be the missing one.
    let last_used = places.iter().flatten().max().map_or(0, |last| last + 1);
    let widths = if delimiter == b' ' { width } else { last_used }..=width;

    let mut marks = Marks::default();
    let mut table = Vec::new();
    let mut last = None;
    for row in rows(text, delimiter).skip_while(|row| row.line < first.line) {
        row.check_quotes(delimiter).map_err(|error| error.at_line(row.line))?;
        // Files that were joined repeat their header.
        let is_heading =
            has_header && (row.cells == first.cells || table.is_empty() && row.is_units());
        if !(is_heading || row.is_comment()) {
            if !has_header && row.margin() < first.margin() {
                let cause = cause!("this row has an extra cell on its left; add headings");
                return Err(cause.at_line(row.line));
            }
            let values = row.values(columns, &places, &widths, &mut marks);
            table.push(values.map_err(|error| error.at_line(row.line))?);
            last = Some(row);
        }
    }
    if let Some(row) = last.filter(Row::is_total) {
        return Err(
            cause!("this looks like a row of totals; delete or rename it").at_line(row.line)
        );
    }
    if !has_header && first.counts_columns() && marks.has_fractions() {
        let cause = cause!("this row may number the columns; delete it, or add headings above it");
        return Err(cause.at_line(first.line));
    }
    marks.check(delimiter)?;
    Ok(table)
}

/// Headings that are not ours may put the columns in any order, so they are no title.
fn check_titles(text: &str, delimiter: u8, first: &Row, columns: &[Column]) -> Result<()> {
    let above = rows(text, delimiter).take_while(|row| row.line < first.line).last();
    let is_headings = |row: &Row| match delimiter {
        b' ' => row.filled().count() == first.filled().count() && !row.is_comment(),
        _ => row.filled().count() >= first.filled().count(),
    };
    match above.filter(is_headings) {
        Some(row) => {
            let expected = expected_widths(columns);
            Err(cause!("unknown headings: the columns must be {expected}").at_line(row.line))
        }
        None => Ok(()),
    }
}

struct Row {
    line: usize,
    cells: StringRecord,
}

/// The rows that are not blank.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let rows: Box<dyn Iterator<Item = Row>> = if delimiter == b' ' {
        Box::new(
            text::lines(text)
                .map(|(line, content)| Row { line, cells: content.split_whitespace().collect() }),
        )
    } else {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        // A flexible reader of valid UTF-8 in memory has no way to fail.
        let records = builder.from_reader(text.as_bytes()).into_records().map_while(|row| row.ok());
        Box::new(records.map(move |cells| {
            // A record's position is that of the empty lines before it.
            let (line, byte) = cells.position().map_or((0, 0), |at| (at.line(), at.byte()));
            let empty = text.as_bytes()[byte as usize..].iter().take_while(|&&byte| byte == b'\n');
            Row { line: line as usize + empty.count(), cells }
        }))
    };
    rows.filter(|row| row.filled().next().is_some())
}

impl Column {
    /// Ignores case, punctuation and a unit in brackets.
    fn has_heading(&self, cell: &str) -> bool {
        let name = cell.split(['(', '[']).next().unwrap_or_default();
        let name = name.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        name == self.name || self.aliases.contains(&name.as_str())
    }
}

impl Row {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    /// The number of cells up to the last one that is filled.
    fn width(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.is_empty()).count()
    }

    /// The number of empty cells on the left.
    fn margin(&self) -> usize {
        self.cells.iter().take_while(|cell| cell.is_empty()).count()
    }

    /// Whether it is 0, 1, 2 and so on, the headings that pandas gives an array.
    fn counts_columns(&self) -> bool {
        self.filled().enumerate().all(|(place, cell)| cell == place.to_string())
    }

    /// A quote that is left open takes the rows after it into its cell.
    fn check_quotes(&self, delimiter: u8) -> Result<()> {
        let mut inner_lines = self.cells.iter().flat_map(|cell| cell.lines().skip(1));
        let is_row = |line: &str| {
            line.split(char::from(delimiter)).filter_map(|cell| numbers::parse(cell.trim())).count()
                >= 3
        };
        match inner_lines.any(is_row) {
            true => Err(cause!("a quote that opens here is not closed before the next row")),
            false => Ok(()),
        }
    }

    /// A spreadsheet's `#N/A` or `#DIV/0!` is a bad value, not a comment.
    fn is_comment(&self) -> bool {
        let rest = self.cells.get(0).and_then(|cell| cell.strip_prefix('#'));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' ') || self.number_count() < 2)
    }

    fn is_units(&self) -> bool {
        const UNITS: [&str; 8] = ["-", "mm", "cm", "m", "km", "in", "ft", "s"];
        self.filled().all(|cell| {
            cell.starts_with(['(', '[']) && !cell.contains(char::is_numeric)
                || UNITS.contains(&cell)
        })
    }

    fn is_total(&self) -> bool {
        const LABELS: [&str; 5] = ["total", "totals", "grand total", "sum", "average"];
        self.filled()
            .any(|cell| LABELS.contains(&cell.trim_end_matches(':').to_lowercase().as_str()))
    }

    fn number_count(&self) -> usize {
        self.filled().filter_map(numbers::parse).count()
    }

    fn heading_count(&self, columns: &[Column]) -> usize {
        columns.iter().filter(|column| self.filled().any(|cell| column.has_heading(cell))).count()
    }

    /// Mostly numbers, so that a first row with a typo is reported and not taken for a title.
    fn is_data(&self) -> bool {
        let count = self.number_count();
        count >= 2 && 2 * count > self.filled().count() && !self.is_comment()
    }

    fn is_header(&self, columns: &[Column]) -> bool {
        self.heading_count(columns) >= 3
    }

    /// How well the delimiter split the row: by its share of cells that mean something, in percent.
    fn fit(&self, columns: &[Column]) -> usize {
        if self.is_data() {
            100 * self.number_count() / self.filled().count()
        } else {
            100 + self.heading_count(columns)
        }
    }

    fn places_by_name<const N: usize>(&self, columns: &[Column; N]) -> Result<Places<N>> {
        let mut places = [None; N];
        for (place, column) in places.iter_mut().zip(columns) {
            let mut found = (0..self.cells.len()).filter(|&i| column.has_heading(&self.cells[i]));
            *place = found.next();
            if let (Some(one), Some(other)) = (*place, found.next()) {
                let (one, other) = (&self.cells[one], &self.cells[other]);
                return Err(cause!("{one:?} and {other:?} both name the column {}", column.name));
            }
            if place.is_none() && column.default.is_none() {
                let expected = expected_widths(columns);
                return Err(cause!(
                    "there is no column {}: the columns must be {expected}",
                    column.name
                ));
            }
        }
        Ok(places)
    }

    fn places_by_position<const N: usize>(&self, columns: &[Column; N]) -> Result<Places<N>> {
        let margin = self.margin();
        let width = self.width() - margin;
        let places = places_by_width(columns, width).ok_or_else(|| {
            cause!("{width} columns without headings: there must be {}", expected_widths(columns))
        })?;
        Ok(places.map(|place| place.map(|place| margin + place)))
    }

    fn values<const N: usize>(
        &self,
        columns: &[Column; N],
        places: &Places<N>,
        widths: &RangeInclusive<usize>,
        marks: &mut Marks,
    ) -> Result<[f64; N]> {
        if self.width() > *widths.end() || self.cells.len() < *widths.start() {
            return Err(cause!("{} cells in a table of {} columns", self.width(), widths.end()));
        }
        let mut values = [0.0; N];
        for ((value, column), place) in values.iter_mut().zip(columns).zip(places) {
            let read = match place.map_or("", |place| &self.cells[place]) {
                "" => column.default.ok_or_else(|| Error::new("the cell is empty")),
                cell => marks.read(cell, self.line),
            };
            *value = read.map_err(|error| error.at(format_args!("column {}", column.name)))?;
        }
        Ok(values)
    }
}
