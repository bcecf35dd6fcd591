//! A daemon that a client starts for itself.

use std::{fs, path::Path, process::Command};

use raycastd_client::{Client, Error, Options, Rays};
use raycastd_tests::daemon::{binary, parent_of_live, send, wait_for};
use rustix::process::{Pid, Signal, getpgid};

use crate::floor;

fn start(command: Command) -> Result<Client, Error> {
    Client::local_with(command, Options::default()).wait()
}

/// Our child that listens on the client's address.
fn daemon_pid(client: &Client) -> u32 {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let mut children = pids.filter(|&pid| parent_of_live(pid) == Some(std::process::id()));
    let arguments = |pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    children.find(|&pid| arguments(pid).contains(client.address())).unwrap()
}

#[test]
fn it_lives_as_long_as_any_handle_and_leaves_nothing_behind() {
    let mut command = Command::new(binary("raycastd"));
    command.env("RAYCASTD_TOKEN_FILE", "/meant/for/a/shared/daemon");
    let client = start(command).unwrap();
    let (pid, socket) = (daemon_pid(&client), client.address()["unix:".len()..].to_owned());
    let process = Pid::from_raw(pid as i32);
    assert_eq!(getpgid(process).ok(), process);

    let mesh = floor::upload(&client);
    drop(client);
    floor::cast(&mesh, 10_000);
    drop(mesh);
    assert_eq!(parent_of_live(pid), None);
    assert!(!Path::new(&socket).parent().unwrap().exists());
}

#[test]
fn its_end_is_reported_without_waiting_for_it_to_come_back() {
    let client = start(Command::new(binary("raycastd"))).unwrap();
    let (mesh, pid) = (floor::upload(&client), daemon_pid(&client));
    send(pid, Signal::KILL);
    wait_for("the daemon to end", || parent_of_live(pid).is_none().then_some(()));
    let error = mesh.count(&Rays::packed(floor::rays(1))).wait().unwrap_err();
    assert_eq!(error, Error::Unavailable("the private daemon has ended".into()));
}

#[test]
fn why_it_did_not_start_reaches_the_caller() {
    let mut no_such_device = Command::new(binary("raycastd"));
    no_such_device.args(["--device", "abacus"]);
    for (command, words) in [(no_such_device, "abacus"), (Command::new("/no/raycastd"), "install")]
    {
        let error = start(command).unwrap_err();
        assert!(matches!(&error, Error::Start(message) if message.contains(words)), "{error}");
    }
}
