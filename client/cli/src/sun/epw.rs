//! EnergyPlus weather files: a header of named lines, then a record for each hour or part of one.

use std::{fs::File, io::Read, ops::RangeInclusive, path::Path};

use anyhow::{Context, Result, bail, ensure};
use jiff::{civil::Date, tz::Offset};
use solar_positioning::Location;

/// A year of hours takes under 2 MiB.
const MAX_BYTES: u64 = 128 << 20;
const MAX_FIELDS: usize = 35;
const DIRECT_FIELD: usize = 14;
const DIFFUSE_FIELD: usize = 15;
const MISSING: f64 = 9999.0;
/// In W/m², well over what arrives in space.
const MAX_IRRADIANCE: f64 = 2000.0;
/// A leap year. It stands in where a typical year's own number is no real one, or lacks 29 February.
const ANY_YEAR: i16 = 2000;

pub struct Weather {
    pub place: Location,
    /// The records keep standard time all year.
    pub offset: Offset,
    /// They follow one another, and cover whole days.
    pub records: Vec<Record>,
}

pub struct Record {
    pub line: usize,
    pub date: Date,
    /// The seconds after midnight at which it starts and ends.
    pub span: [i32; 2],
    /// The mean direct normal and diffuse horizontal irradiance in W/m², unless one is missing.
    pub irradiance: Option<[f64; 2]>,
}

/// What the DATA PERIODS line says.
struct Period {
    records_per_hour: usize,
    /// The month and day of the first and the last record, unless a spreadsheet has respelt them.
    ends: Option<[(i8, i8); 2]>,
}

pub fn read(path: &Path) -> Result<Weather> {
    let attempt = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
        parse(&encoding_rs::UTF_8.decode(&bytes).0)
    };
    attempt().with_context(|| path.display().to_string())
}

fn parse(text: &str) -> Result<Weather> {
    if text.ends_with('\0') {
        let line = text.trim_end_matches('\0').split('\n').count();
        bail!("line {line}: the file ends in zero bytes, as an unfinished download does");
    }
    let lines =
        (1usize..).zip(text.trim_end_matches('\x1a').lines().flat_map(|line| line.split('\r')));
    let mut rows = lines.map(|(line, text)| (line, fields(text))).filter(|row| !row.1.is_empty());
    let at = |line| move || format!("line {line}");

    let (line, first) = rows.next().context("the file is empty")?;
    let (place, offset) = location(&first).with_context(at(line))?;
    let (line, last) = rows
        .find(|(_, row)| row[0].eq_ignore_ascii_case("DATA PERIODS"))
        .context("the header has no DATA PERIODS line")?;
    let period = period(&last).with_context(at(line))?;

    let mut records: Vec<Record> = Vec::new();
    for (line, row) in rows {
        records.push(record(line, &row, &period, &records).with_context(at(line))?);
    }
    let (first, last) = records.first().zip(records.last()).context("the file has no records")?;
    let found = [first, last].map(|record| (record.date.month(), record.date.day()));
    ensure!(
        last.span[1] == 24 * 3600 && period.ends.is_none_or(|ends| ends == found),
        "the records run from {} to hour {} of {} on line {}, which is not the whole of the \
         DATA PERIODS line; is the file cut short?",
        first.date.strftime("%m-%d"),
        last.span[0] / 3600 + 1,
        last.date.strftime("%m-%d"),
        last.line
    );
    Ok(Weather { place, offset, records })
}

/// A line's fields, without the quotes and the empty last fields that a spreadsheet adds. EPW has
/// no quoting of its own, and its comments hold stray quotes.
fn fields(line: &str) -> Vec<&str> {
    let is_padding = |letter: char| letter.is_whitespace() || letter == '"';
    let line = line.trim_end_matches(|letter| is_padding(letter) || letter == ',');
    let fields = line.split_terminator(',').take(2 * MAX_FIELDS);
    fields.map(|field| field.trim_matches(is_padding)).collect()
}

fn location(row: &[&str]) -> Result<(Location, Offset)> {
    let name = row[0].to_uppercase();
    ensure!(!name.starts_with('<'), "this is an HTML page; download the EPW file itself");
    ensure!(
        name.starts_with("LOCATION"),
        "this is not an EPW file, which starts with LOCATION; if it is compressed, unpack it"
    );
    ensure!(name == "LOCATION", "the fields must be separated by commas, with points in numbers");
    ensure!(
        row.len() >= 10,
        "LOCATION needs 10 fields, ending in the latitude, longitude, time zone and elevation"
    );
    // A name that holds a comma moves the numbers along, and decimal commas make more of them.
    let numbers = row.iter().rev().take_while(|field| field.parse::<f64>().is_ok()).count();
    ensure!(row.len() == 10 || numbers <= 5, "LOCATION has too many numbers; use decimal points");
    let first = row.len() - 4;
    let latitude = number(row[first], "latitude", -90.0..=90.0)?;
    let longitude = number(row[first + 1], "longitude", -180.0..=180.0)?;
    let hours = number(row[first + 2], "time zone", -12.0..=14.0)?;
    Ok((Location { latitude, longitude }, Offset::from_seconds((hours * 3600.0).round() as i32)?))
}

fn period(row: &[&str]) -> Result<Period> {
    let field = |index: usize| row.get(index).copied().unwrap_or_default();
    whole(field(1), "number of data periods", 1..=1)?;
    let records_per_hour = whole(field(2), "number of records an hour", 1..=60)? as usize;
    let day = |text: &str| {
        let mut parts = text.split('/').map(|part| part.trim().parse().ok());
        Some((parts.next()?.filter(|&month| month <= 12)?, parts.next()??))
    };
    Ok(Period { records_per_hour, ends: day(field(5)).zip(day(field(6))).map(Into::into) })
}

fn record(line: usize, row: &[&str], period: &Period, earlier: &[Record]) -> Result<Record> {
    ensure!(
        (DIFFUSE_FIELD + 1..=MAX_FIELDS).contains(&row.len()),
        "a record has {MAX_FIELDS} fields separated by commas, and this has {}",
        row.len()
    );
    let year = whole(row[0], "year", 0..=9999)?;
    let year = if (1800..=2200).contains(&year) { year } else { ANY_YEAR };
    let (month, day) = (whole(row[1], "month", 1..=12)? as i8, whole(row[2], "day", 1..=31)? as i8);
    let Ok(date) = Date::new(year, month, day).or_else(|_| Date::new(ANY_YEAR, month, day)) else {
        bail!("month {month} has no day {day}");
    };

    // Files disagree on what the minute field means, so a record's place in the file gives its time.
    let (per_hour, hour) = (period.records_per_hour, whole(row[3], "hour", 1..=24)?);
    let slot = earlier.len() % (24 * per_hour);
    let follows = earlier.last().is_none_or(|before| {
        let (from, to) = ((before.date.month(), before.date.day()), (month, day));
        let next = Date::new(ANY_YEAR, from.0, from.1).and_then(Date::tomorrow);
        let is_next = next.is_ok_and(|next| (next.month(), next.day()) == to);
        if slot == 0 { is_next || (from, to) == ((2, 28), (3, 1)) } else { from == to }
    });
    ensure!(
        follows && hour as usize == slot / per_hour + 1,
        "hour {hour} of {month:02}-{day:02} is out of order: a record is missing or repeated"
    );

    let direct = irradiance(row[DIRECT_FIELD], "direct normal radiation")?;
    let diffuse = irradiance(row[DIFFUSE_FIELD], "diffuse horizontal radiation")?;
    let span = [slot, slot + 1].map(|slot| (slot * 3600 / per_hour) as i32);
    Ok(Record { line, date, span, irradiance: direct.zip(diffuse).map(Into::into) })
}

/// `None` for the format's missing-value code, and for what converters write in its place: nothing,
/// a negative number or NaN.
fn irradiance(field: &str, name: &str) -> Result<Option<f64>> {
    let is_code = |value: f64| !(0.0..MISSING).contains(&value);
    if field.is_empty() || field.parse().is_ok_and(is_code) {
        return Ok(None);
    }
    number(field, name, 0.0..=MAX_IRRADIANCE).map(Some)
}

fn number(field: &str, name: &str, range: RangeInclusive<f64>) -> Result<f64> {
    field.parse().ok().filter(|value| range.contains(value)).with_context(|| {
        let (text, (low, high)) = (field.chars().take(30).collect::<String>(), range.into_inner());
        format!("the {name} is {text:?}, and must be a number from {low} to {high}")
    })
}

fn whole(field: &str, name: &str, range: RangeInclusive<i16>) -> Result<i16> {
    let value = number(field, name, f64::from(*range.start())..=f64::from(*range.end()))?;
    ensure!(value.fract() == 0.0, "the {name} is {value}, and must be a whole number");
    Ok(value as i16)
}
