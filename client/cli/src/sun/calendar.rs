//! The flags that say where and when, and the stretches of time that they select.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use jiff::{
    SignedDuration, ToSpan,
    civil::{Date, Time},
    fmt::temporal::DateTimeParser,
    tz::{Offset, TimeZone},
};
use solar_positioning::Location;

use super::epw;
use crate::parse::{self, Misuse};

const WHOLE_DAY: [i32; 2] = [0, 24 * 3600];

#[derive(Args, Clone)]
#[command(next_help_heading = "Where and when", group(ArgGroup::new("site").required(true)))]
pub struct Calendar {
    /// Degrees north and east; south and west are negative
    #[arg(long, value_name = "LAT,LON", value_parser = place, allow_hyphen_values = true, group = "site")]
    place: Option<Location>,
    /// A weather file, which gives the place, the time zone, the days and the sunlight
    #[arg(long, value_name = "FILE", group = "site")]
    pub epw: Option<PathBuf>,
    /// One day: YYYY-MM-DD, or MM-DD with --epw
    #[arg(long, value_name = "DAY", value_parser = day, conflicts_with_all = ["from", "to"])]
    date: Option<Day>,
    /// The first of several days [default: with --epw, the file's first]
    #[arg(long, value_name = "DAY", value_parser = day, requires = "to")]
    from: Option<Day>,
    /// The last of them, which counts too
    #[arg(long, value_name = "DAY", value_parser = day, requires = "from")]
    to: Option<Day>,
    /// The part of each day to count, such as 9-17 or 08:30-16:00 [default: all of it]
    #[arg(long, value_name = "FROM-TO", value_parser = times)]
    between: Option<[i32; 2]>,
    /// The clock of the days and of --between: a name such as Europe/Paris, which follows summer
    /// time, or an offset such as +01:00 [default: the longitude's nearest whole hour]
    #[arg(long, value_name = "ZONE", value_parser = time_zone, allow_hyphen_values = true, conflicts_with = "epw")]
    time_zone: Option<TimeZone>,
    /// The time between positions of the sun [default: 10m; 30m for over 31 days]
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    step: Option<Duration>,
}

/// A day of one year, or of any.
#[derive(Clone, Copy)]
struct Day {
    date: Date,
    has_year: bool,
}

pub struct Schedule {
    pub place: Location,
    /// The time zone, for the report.
    pub clock: String,
    pub day_count: usize,
    /// In seconds.
    pub step: f64,
    pub stretches: Vec<Stretch>,
}

pub struct Stretch {
    /// Its start and end in Unix time.
    pub span: [i64; 2],
    /// The weather record that holds it, and that record's start and end.
    pub record: Option<(epw::Record, [i64; 2])>,
}

impl Calendar {
    pub fn schedule(&self) -> Result<Schedule> {
        let days = self.date.map(|day| [day; 2]).or(self.from.zip(self.to).map(Into::into));
        match (&self.epw, self.place) {
            (Some(path), _) => self.of_weather(epw::read(path)?, days),
            (None, place) => {
                let missing = || Misuse("--place needs --date, or --from and --to".into());
                let (place, days) = place.zip(days).ok_or_else(missing)?;
                self.of_place(place, days)
            }
        }
    }

    fn of_place(&self, place: Location, [first, last]: [Day; 2]) -> Result<Schedule> {
        ensure!(
            first.has_year && last.has_year,
            Misuse("with --place, a day needs its year: write YYYY-MM-DD".into())
        );
        ensure!(first.date <= last.date, Misuse("--to is before --from".into()));
        let usual = Offset::from_seconds(3600 * (place.longitude / 15.0).round() as i32)?;
        let zone = self.time_zone.clone().unwrap_or(TimeZone::fixed(usual));
        let dates = first.date.series(1.day()).take_while(|&date| date <= last.date);
        let stretch = |date| {
            let span = unix_times(&zone, date, self.between.unwrap_or(WHOLE_DAY))?;
            Ok(Stretch { span, record: None })
        };
        let stretches = dates.map(stretch).collect::<Result<Vec<_>>>()?;
        Ok(self.finish(place, &zone, stretches.len(), stretches))
    }

    fn of_weather(&self, weather: epw::Weather, days: Option<[Day; 2]>) -> Result<Schedule> {
        ensure!(
            days.iter().flatten().all(|day| !day.has_year),
            Misuse("with --epw, the file gives the year: write a day as MM-DD".into())
        );
        let key = |date: Date| (date.month(), date.day());
        let is_chosen = |date: Date| {
            days.map(|days| days.map(|day| key(day.date))).is_none_or(|[first, last]| {
                let (has_begun, goes_on) = (first <= key(date), key(date) <= last);
                // A winter runs over New Year.
                if first <= last { has_begun && goes_on } else { has_begun || goes_on }
            })
        };
        let (zone, [opens, closes]) =
            (TimeZone::fixed(weather.offset), self.between.unwrap_or(WHOLE_DAY));
        let (mut stretches, mut day_count) = (Vec::new(), 0);
        for record in weather.records.into_iter().filter(|record| is_chosen(record.date)) {
            day_count += usize::from(record.span[0] == 0);
            let kept = [record.span[0].max(opens), record.span[1].min(closes)];
            if kept[0] < kept[1] {
                let span = unix_times(&zone, record.date, kept)?;
                let whole = unix_times(&zone, record.date, record.span)?;
                stretches.push(Stretch { span, record: Some((record, whole)) });
            }
        }
        ensure!(day_count > 0, "the weather file has none of the days that were asked for");
        Ok(self.finish(weather.place, &zone, day_count, stretches))
    }

    fn finish(
        &self,
        place: Location,
        zone: &TimeZone,
        day_count: usize,
        stretches: Vec<Stretch>,
    ) -> Schedule {
        let usual_step = if day_count > 31 { 1800.0 } else { 600.0 };
        let step = self.step.map_or(usual_step, |step| step.as_secs_f64());
        let offset = || format!("UTC{}", zone.to_offset(jiff::Timestamp::UNIX_EPOCH));
        let clock = zone.iana_name().map_or_else(offset, String::from);
        Schedule { place, clock, day_count, step, stretches }
    }
}

/// When the clock shows these seconds after a day's midnight.
fn unix_times(zone: &TimeZone, date: Date, [start, end]: [i32; 2]) -> Result<[i64; 2]> {
    let time = |seconds: i32| -> Result<i64> {
        let since_midnight = SignedDuration::from_secs(seconds.into());
        let clock = date.to_datetime(Time::midnight()).checked_add(since_midnight)?;
        Ok(zone.to_timestamp(clock)?.as_second())
    };
    Ok([time(start)?, time(end)?])
}

fn place(text: &str) -> Result<Location, String> {
    let degrees = parse::numbers(text).ok();
    let place = degrees.map(|[latitude, longitude]| Location { latitude, longitude });
    place.filter(|place| place.latitude.abs() <= 90.0 && place.longitude.abs() <= 180.0).ok_or_else(
        || "expected a latitude (-90 to 90) and a longitude (-180 to 180), as in 48.2,16.4".into(),
    )
}

fn day(text: &str) -> Result<Day, String> {
    let has_year = text.matches('-').count() > 1;
    // 2000 has every day that any year has.
    let date = Date::strptime("%Y-%m-%d", format!("{}{text}", if has_year { "" } else { "2000-" }));
    let date = date.ok().filter(|date| (1800..=2200).contains(&date.year()));
    date.map(|date| Day { date, has_year }).ok_or_else(|| {
        "expected a real day from 1800 to 2200 as YYYY-MM-DD, or with --epw as MM-DD".into()
    })
}

/// Two times of one day, as seconds after midnight.
fn times(text: &str) -> Result<[i32; 2], String> {
    let time = |text: &str| {
        let (hours, minutes) = text.trim().split_once(':').unwrap_or((text.trim(), "0"));
        let [hours, minutes] = [hours, minutes].map(|part| part.parse::<u8>().ok().map(i32::from));
        Some(3600 * hours? + 60 * minutes.filter(|&minutes| minutes < 60)?)
    };
    let times = text.split_once('-').and_then(|(start, end)| Some([time(start)?, time(end)?]));
    times.filter(|&[start, end]| start < end && end <= WHOLE_DAY[1]).ok_or_else(|| {
        "expected an earlier and a later time from 0 to 24, as in 9-17 or 08:30-16:00".into()
    })
}

fn time_zone(text: &str) -> Result<TimeZone, String> {
    let name_or_offset = text.strip_prefix("UTC").filter(|rest| !rest.is_empty()).unwrap_or(text);
    // An offset may be in plain hours, as in weather files.
    let hours = name_or_offset.parse().ok().filter(|hours| (-12.0..=14.0).contains(hours));
    let offset = hours.and_then(|hours: f64| Offset::from_seconds((hours * 3600.0) as i32).ok());
    let named = || DateTimeParser::new().parse_time_zone(name_or_offset).ok();
    (offset.map(TimeZone::fixed).or_else(named))
        .ok_or_else(|| "expected a name such as Europe/Paris, or an offset such as +01:00".into())
}
