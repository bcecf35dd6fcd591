//! `raycast sun` from a made-up EPW file. The expected values are pvlib 0.16's, from `read_epw` and
//! `get_total_irradiance` with no albedo, at steps of 10 s.

use std::fs;

use raycastd_tests::daemon::Daemon;

use crate::{
    cli::{Desk, assert_within},
    cli_sun::sides,
};

const FLAGS: &str = "cube.obj --up z --epw site.epw";
const ENERGY: [f64; 6] = [0.0, 10.1244, 4.8797, 1.5, 6.4448, 10.2228];
/// The direct and diffuse radiation of each day's hour 12, first met on line 20.
const NOON: &str = ",480,100,";

/// Three days around a leap day, with more sun as each goes on.
fn weather(records_per_hour: u32) -> String {
    let mut text = format!(
        "LOCATION,São Tomé do Teste,-,XYZ,made up,000000,40.0,-105.0,-7.0,1600.0
DESIGN CONDITIONS,0\nTYPICAL/EXTREME PERIODS,0\nGROUND TEMPERATURES,0
HOLIDAYS/DAYLIGHT SAVINGS,Yes,0,0,0\nCOMMENTS 1,\"made up\nCOMMENTS 2,
DATA PERIODS,1,{records_per_hour},Data,Wednesday, 2/28, 3/ 1\n"
    );
    for day in ["2,28", "2,29", "3,1"] {
        for hour in 1..=24 {
            let [direct, diffuse] =
                if (8..=17).contains(&hour) { [40 * hour, 100] } else { [0, 0] };
            for minute in (1..=records_per_hour).map(|part| 60 * part / records_per_hour) {
                text += &format!(
                    "2024,{day},{hour},{minute},?9?9,5.0,1.0,70,83000,0,0,300,9999,{direct},{diffuse},\
                     0,0,0,0,180,2.5,5,5,20.0,77777,9,999999999,10,0.1,0,88,0.2,0.0,1.0\n"
                );
            }
        }
    }
    text
}

fn without(text: &str, start: &str) -> String {
    text.split_inclusive('\n').filter(|line| !line.starts_with(start)).collect()
}

#[test]
fn energy_follows_the_records_however_the_file_was_saved() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    let text = weather(1);
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        text.clone().into_bytes(),
        format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")).into(),
        text.replace('\n', "\r").into(),
        text.chars().map(|latin1| latin1 as u8).collect(),
        utf16,
        text.replace('\n', ",,,\n").replace(" 2/28, 3/ 1", "28-Feb,1-Mar").into(),
        text.replace("São Tomé do Teste", "\"Teste, São Tomé\"").into(),
        text.replace(",9999,0,0,", ",9999,9999,9999,").replace("-105.0,-7.0", "-105,-7").into(),
        weather(4).into(),
    ] {
        fs::write(desk.path("site.epw"), bytes).unwrap();
        // The file with gaps at night has them at dawn and dusk too.
        assert_within(&sides(&desk, &format!("{FLAGS} --skip-missing"), "kwh_m2"), &ENERGY, 0.005);
    }
    assert_within(&desk.column("sides.csv", "diffuse_kwh_m2")[10..], &[3.0; 2], 1e-4);

    desk.write("site.epw", &text);
    let part = sides(&desk, &format!("{FLAGS} --date 02-29 --between 9:30-12"), "kwh_m2");
    assert_within(&part, &[0.0, 0.8918, 0.5187, 0.125, 0.125, 0.9345], 0.001);
    let days = |flags: &str| desk.json(&format!("sun {FLAGS} -o out.csv{flags}"))["days"].clone();
    assert_eq!(days(" --from 03-01 --to 02-28"), 2);
    desk.write("site.epw", &without(&text, "2024,2,29,"));
    assert_eq!(days(""), 2);
    desk.write("site.epw", &text.replace("2024,", "2017,"));
    assert_eq!(days(""), 3);
}

#[test]
fn a_sunrise_late_in_an_hour_keeps_that_hours_energy() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    // The sun rises at about 06:37, nearly face on to the east side.
    let dawn = "2024,2,28,7,60,?9?9,5.0,1.0,70,83000,0,0,300,9999,";
    desk.write("site.epw", &weather(1).replace(&format!("{dawn}0"), &format!("{dawn}100")));
    let east = sides(&desk, &format!("{FLAGS} --date 02-28 --between 0-7"), "kwh_m2")[2];
    assert_within(&[east], &[0.098], 0.002);
}

#[test]
fn a_doubtful_file_gets_a_message_that_names_the_cause() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    let (text, line) = (weather(1), format!("sun {FLAGS} -o out.csv"));
    for (text, words) in [
        (String::new(), "empty"),
        ("PK\x03\x04".into(), "not an EPW file"),
        (text.replace(',', ";"), "separated by commas"),
        (text.replace("40.0,-105.0", "-105.0,40.0"), "line 1: the latitude is \"-105.0\""),
        (text.replace("40.0,-105.0", "40,0,-105,0"), "decimal points"),
        (without(&text, "DATA"), "no DATA PERIODS"),
        (without(&text, "2024"), "no records"),
        (without(&text, "2024,3,1,"), "cut short"),
        (without(&text, "2024,2,28,12,"), "line 20: hour 13 of 02-28 is out of order"),
        (text.replace("2024,2,29,", "2024,2,30,"), "month 2 has no day 30"),
        (text.replace(NOON, ",480,5,100,"), "line 20: a record has 35 fields"),
        (text.replace(NOON, ",much,100,"), "line 20: the direct normal radiation is \"much\""),
        ("<!DOCTYPE html>\n<title>Sign in</title>".into(), "an HTML page"),
        (text.clone() + "\0\0\0", "ends in zero bytes"),
        (text.replace(NOON, ",9999,100,"), "line 20: the radiation is missing"),
    ] {
        desk.write("site.epw", &text);
        desk.fails(&line, words);
    }
    assert_eq!(desk.warnings(&format!("{line} --quantity hours")), "");
    assert!(desk.warnings(&format!("{line} --skip-missing")).contains("records without it: 3"));
    desk.fails(&format!("{line} --date 06-21"), "none of the days");
    desk.fails(&format!("{line} --date 2024-02-28"), "MM-DD");

    desk.write("site.epw", &text.replace("-105.0", "105.0"));
    assert!(desk.warnings(&line).contains("sun at night"));
    fs::File::create(desk.path("site.epw")).unwrap().set_len(1 << 30).unwrap();
    desk.fails(&line, "over the limit");
}
