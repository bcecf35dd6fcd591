//! The paths that other drivers and devices take.

use std::{fs, process::Command};

use raycastd_proto::v1::{Field, QueryRequest, SharedOutput};
use raycastd_tests::daemon::{Launch, binary, vulkan_device};

use crate::support::*;

fn on_vulkan(flags: &[&str]) -> Launch {
    Launch::default().env("RAYCASTD_DEVICE", vulkan_device()).flags(flags)
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_that_the_driver_will_not_import_is_copied_and_the_status_says_so() {
    // From the start, and only after the probe.
    for (flags, imports) in
        [(&["--allow-faults", "--inject=import"][..], false), (&["--allow-faults"], true)]
    {
        let daemon = on_vulkan(flags).start();
        let caller = Caller::new(&daemon).await;
        assert_eq!(caller.status().await.device.unwrap().imports_memory, imports);
        caller.inject("import").await.unwrap();
        let terrace = Terrace::upload(&caller, 100, 0).await;
        terrace.verify(&caller, 50_000).await;

        let region = Region::attach(&daemon, &caller.id, "", 64 << 10).unwrap();
        let output =
            SharedOutput { field: Field::Primitive.into(), range: Some(region.range(0, 64)) };
        caller
            .query(QueryRequest { shared_outputs: vec![output], ..terrace.query(16) })
            .await
            .unwrap();
        assert_eq!(region.read::<u32>(0, 16), Vec::from_iter(0..16));
        assert_eq!(caller.recoveries().await, 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gpus_long_slices_and_polled_fences_work() {
    const RAYS: u64 = 1 << 18;
    let daemon = on_vulkan(&["--act-as-gpu", "--allow-faults", "--metrics=127.0.0.1:0"]).start();
    let caller = Caller::new(&daemon).await;
    assert!(caller.status().await.device.unwrap().allows_polling);
    let terrace = Terrace::upload(&caller, 8, 0).await;
    terrace.verify(&caller, RAYS).await;
    assert!(metric(&daemon, "raycastd_slices_total").await <= (RAYS >> 16) as f64);

    caller.inject("fence").await.unwrap();
    terrace.verify(&caller, 64).await;
    assert_eq!(caller.counters().await.recoveries["timeout"], 1);
}

#[test]
fn a_subgroup_size_that_the_device_lacks_is_refused() {
    let failure = on_vulkan(&["--subgroup-size", "128"]).try_start().unwrap_err();
    assert!(failure.log.contains("not of 128"), "{failure:?}");
}

#[test]
fn a_driver_with_two_manifests_lists_its_device_once() {
    let folder = tempfile::tempdir().unwrap();
    let installed = format!("/usr/share/vulkan/icd.d/lvp_icd.{}.json", std::env::consts::ARCH);
    let manifest =
        fs::read(&installed).or_else(|_| fs::read("/usr/share/vulkan/icd.d/lvp_icd.json"));
    let copies = ["a.json", "b.json"].map(|name| folder.path().join(name));
    copies.iter().for_each(|copy| fs::write(copy, manifest.as_ref().unwrap()).unwrap());
    let mut command = Command::new(binary("raycastd"));
    command.arg("devices").env("VK_DRIVER_FILES", std::env::join_paths(copies).unwrap());
    let listing = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert_eq!(listing.matches("llvmpipe (").count(), 1, "{listing}");
}

#[test]
fn the_self_test_passes_and_fails_without_a_device() {
    let check = |flags: &[&str]| {
        let output = Command::new(binary("raycastd")).arg("check").args(flags).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };
    // CI runs it on lavapipe as a stage of its own.
    let (code, report) = check(&["--device", "cpu"]);
    assert!(code == Some(0) && report.contains("driver") && !report.contains("FAILED"), "{report}");
    for step in ["inside rules", "grid", "glass", "paths", "edge rays", "recovery"] {
        assert!(report.contains(&format!("\n{step:<12} ok")), "{report}");
    }
    let (code, report) = check(&["--device", "no such card"]);
    assert!(
        code == Some(1) && report.contains("FAILED") && report.contains("no such card"),
        "{report}"
    );
}
