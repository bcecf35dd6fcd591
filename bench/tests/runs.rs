//! Tiny runs of the real benchmark. Rates are only checked to be numbers.

use std::fmt::Write;
use std::process::Command;

use serde_json::{Value, json};

/// Runs the benchmark on a mesh file of rolling ground; returns its success, tables and JSON.
fn run(flags: &str) -> (bool, String, Value) {
    const SIDE: u32 = 20;
    let mut obj = String::new();
    for (index, (x, y)) in (1..).zip((0..SIDE).flat_map(|y| (0..SIDE).map(move |x| (x, y)))) {
        writeln!(obj, "v {x} {y} {}", 2.0 * f64::from(x).sin() * f64::from(y).cos()).unwrap();
        if x > 0 && y > 0 {
            writeln!(obj, "f {index} {} {} {}", index - 1, index - 1 - SIDE, index - SIDE).unwrap();
        }
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ground.obj"), obj).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_raycastd-bench"))
        .current_dir(&folder)
        .args("--rays 4096 --runs 1 --instances 100 --triangles 500,2000".split(' '))
        .args(["--validate", "--json", "out.json", "ground.obj"])
        .args(flags.split(' '))
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let report = std::fs::read(folder.path().join("out.json")).expect(&text);
    (output.status.success(), text, serde_json::from_slice(&report).unwrap())
}

#[test]
fn an_absent_peer_is_reported_and_the_rest_is_measured() {
    let (success, text, report) = run(
        "--measure rates,closest-point --warm-up 10 --sets random --peers embree --embree ./none.so",
    );
    assert!(success && text.contains("embree: absent"), "{text}");
    assert!(report["absent"]["embree"].as_str().unwrap().contains("none.so"));
    let row = &report["measurements"]["rates"][0]["rows"][0];
    assert_eq!((&row["scene"], &row["set"]), (&json!("ground.obj"), &json!("random")));
    assert!(row["raycastd"].as_f64().unwrap() > 0.0 && row["embree"].is_null());
    let points = &report["measurements"]["closest-point"][0]["rows"][0];
    assert_eq!((&points["checked"], &points["wrong"]), (&json!(256), &json!(0)));
}

#[test]
fn a_failed_measurement_fails_the_run() {
    let (success, text, report) = run("missing.obj --peers none");
    assert!(!success && text.contains("missing.obj is neither a file nor a scene"), "{text}");
    assert_eq!(report["passed"], false);
}

#[test]
#[ignore = "needs Mesa 26 and Embree 4"]
fn mesa26_every_measurement_agrees_with_both_peers() {
    let (success, text, report) = run("--all --presets default,fast");
    assert!(success, "{text}");
    assert_eq!(report["absent"], json!({}));
    assert_eq!(report["measurements"].as_object().unwrap().len(), 9);
    for name in ["rates", "instances"] {
        let table = &report["measurements"][name][1];
        assert!(table["geometric_mean"]["vs_driver"].as_f64().unwrap() > 0.0);
        assert_eq!(table["rows"].as_array().unwrap().len(), 4);
        for row in table["rows"].as_array().unwrap() {
            assert!(row["hit_percent"].as_f64().unwrap() > 1.0, "{row}");
            assert!(row["differ_driver"].is_u64() && row["differ_embree"].is_u64(), "{row}");
        }
    }
}

#[test]
#[ignore = "needs Embree 4, which comes with Mesa 26"]
fn mesa26_the_cpu_backend_agrees_with_embree() {
    let (success, text, report) = run("--device cpu --threads 2");
    assert!(success, "{text}");
    let [rates, builds] = ["rates", "builds"].map(|name| &report["measurements"][name][0]);
    assert_eq!(rates["rows"].as_array().unwrap().len(), 4);
    assert!(rates["geometric_mean"]["vs_embree"].as_f64().unwrap() > 0.0);
    assert!(builds["rows"][0]["embree_bytes"].as_f64().unwrap() > 36.0, "{builds}");
}
