//! Which device each choice gets.

use std::process::Command;

use raycastd_proto::v1::Device;
use raycastd_tests::daemon::{Daemon, Launch, binary};

use crate::support::*;

/// Either of them hides every Vulkan driver, depending on the loader's age.
const DRIVER_LISTS: [&str; 2] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"];

fn with_no_driver(device: &str) -> Launch {
    let launch = Launch::default().flags(["--device", device]);
    DRIVER_LISTS.iter().fold(launch, |launch, name| launch.env(name, "/none"))
}

/// The daemon's device, once it has answered a query.
async fn device_of(daemon: &Daemon) -> Device {
    let caller = Caller::new(daemon).await;
    Terrace::upload(&caller, 8, 0).await.verify(&caller, 1000).await;
    caller.status().await.device.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_driver_auto_takes_the_cpu_and_says_why() {
    let daemon = with_no_driver("auto").start();
    assert_eq!(device_of(&daemon).await.name, "CPU");
    // Only a machine that has a GPU gets a warning.
    let log = daemon.log();
    let line = log.lines().find(|line| line.contains("rays are traced on the CPU")).expect(&log);
    assert_eq!(line.contains("WARN"), line.contains("cannot be used"), "{log}");
    assert_eq!(line.contains("INFO"), line.contains("has no GPU"), "{log}");
}

#[test]
fn with_no_driver_gpu_is_refused() {
    let failure = with_no_driver("gpu").try_start().unwrap_err();
    assert!(failure.log.to_lowercase().contains("install"), "{failure:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cpu_is_listed_last_and_takes_its_index_and_threads() {
    let listing = Command::new(binary("raycastd")).arg("devices").output().unwrap();
    let text = String::from_utf8(listing.stdout).unwrap();
    let (index, _) = text.lines().last().and_then(|line| line.split_once(": CPU (")).expect(&text);
    let device = device_of(&Daemon::with_flags(&["--device", index, "--threads", "3"])).await;
    assert!(device.name == "CPU" && device.driver.ends_with(", 3 threads"), "{device:?}");

    let mut bare = Command::new(binary("raycastd"));
    let listing =
        bare.arg("devices").envs(DRIVER_LISTS.map(|name| (name, "/none"))).output().unwrap();
    assert!(listing.status.success() && listing.stdout.starts_with(b"0: CPU ("), "{listing:?}");
}
