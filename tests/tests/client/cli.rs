//! `raycast`, run as a user would from an empty folder.

use std::{
    fs,
    io::{Cursor, Read},
    path::PathBuf,
    process::{Command, Output, Stdio},
};

use raycastd_tests::daemon::{Daemon, binary, send, wait_for};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::floor;

/// The cube from (0, 0, 0) to (2, 2, 2), with its lid as an object of its own.
pub const CUBE: &str = "v 0 0 0\nv 2 0 0\nv 2 2 0\nv 0 2 0\nv 0 0 2\nv 2 0 2\nv 2 2 2\nv 0 2 2
o box\nf 1 4 3 2\nf 1 2 6 5\nf 2 3 7 6\nf 3 4 8 7\nf 4 1 5 8\no =lid,top\nf 5 6 7 8\n";
/// Down through the lid and the bottom, and up and away.
const RAYS: &str = "ox,oy,oz,dx,dy,dz\n1.5,0.5,5,0,0,-1\n1.5,0.5,5,0,0,1\n";
/// One triangle in the plane z = 0, placed at z = -1 and at z = -4.
const TWO_PLATES: &str = r#"{"asset":{"version":"2.0"},"scenes":[{"nodes":[0,1]}],
"nodes":[{"mesh":0,"name":"near","translation":[1,0,-1],"scale":[4,4,4]},
{"mesh":0,"name":"far","translation":[1,0,-4],"scale":[4,4,4]}],
"meshes":[{"primitives":[{"attributes":{"POSITION":0}}]}],
"accessors":[{"bufferView":0,"componentType":5126,"count":3,"type":"VEC3","min":[0,0,0],"max":[1,1,0]}],
"bufferViews":[{"buffer":0,"byteLength":36}],"buffers":[{"byteLength":36,
"uri":"data:application/octet-stream;base64,AAAAAAAAAAAAAAAAAACAPwAAAAAAAAAAAAAAAAAAgD8AAAAA"}]}"#;

pub fn raycast<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new(binary("raycast"));
    command.args(arguments).env_remove("RAYCASTD_SERVER");
    command
}

/// A folder with the sample files, and the daemon to use: a private one if `None`.
pub struct Desk {
    folder: TempDir,
    server: Option<String>,
}

impl Desk {
    pub fn new(server: Option<&str>) -> Self {
        let desk = Self { folder: TempDir::new().unwrap(), server: server.map(String::from) };
        for (name, text) in [("cube.obj", CUBE), ("rays.csv", RAYS), ("plates.gltf", TWO_PLATES)] {
            desk.write(name, text);
        }
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn file_count(&self) -> usize {
        fs::read_dir(&self.folder).unwrap().count()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = raycast(line.split(' '));
        command
            .current_dir(&self.folder)
            .envs(self.server.iter().map(|server| ("RAYCASTD_SERVER", server)));
        command
    }

    pub fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    pub fn text(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"))).unwrap()
    }

    pub fn fails(&self, line: &str, words: &str) {
        let output = self.run(line);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && message.contains(words),
            "{line}: {message}"
        );
    }

    /// What a run that succeeds says on standard error.
    pub fn warnings(&self, line: &str) -> String {
        let output = self.run(line);
        let warnings = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{line}: {warnings}");
        warnings
    }

    /// The shape and values of an NPY file.
    pub fn array<T: npyz::Deserialize>(&self, name: &str) -> (Vec<u64>, Vec<T>) {
        let array = npyz::NpyFile::new(Cursor::new(self.read(name))).unwrap();
        (array.shape().to_vec(), array.into_vec().unwrap())
    }

    /// A column of a CSV file of numbers.
    pub fn column(&self, name: &str, heading: &str) -> Vec<f64> {
        let text = String::from_utf8(self.read(name)).unwrap();
        let mut rows = text.lines().map(|line| line.split(','));
        let index = rows.next().unwrap().position(|one| one == heading).unwrap();
        rows.map(|mut row| row.nth(index).unwrap().parse().unwrap()).collect()
    }

    /// What follows the first `text` in a file.
    pub fn after(&self, name: &str, text: &str) -> Vec<u8> {
        let file = self.read(name);
        let start = file.windows(text.len()).position(|window| window == text.as_bytes());
        file[start.unwrap_or_else(|| panic!("{name} lacks {text:?}")) + text.len()..].to_vec()
    }

    /// The width, and the pixels in row order.
    pub fn picture(&self, name: &str) -> (usize, Vec<[u8; 3]>) {
        let mut reader = png::Decoder::new(Cursor::new(self.read(name))).read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        let width = reader.next_frame(&mut bytes).unwrap().width as usize;
        (width, bytemuck::cast_vec(bytes))
    }
}

#[track_caller]
pub fn assert_within(got: &[f64], wanted: &[f64], tolerance: f64) {
    let is_near = got.iter().zip(wanted).all(|(got, wanted)| (got - wanted).abs() <= tolerance);
    assert!(is_near && got.len() == wanted.len(), "{got:?} is not {wanted:?}");
}

/// The first floats of a block of VTK's.
pub fn big_endian(bytes: &[u8], count: usize) -> Vec<f64> {
    bytes.as_chunks().0[..count].iter().map(|&value| f32::from_be_bytes(value).into()).collect()
}

fn assert_numbers(got: &Value, wanted: &[f64]) {
    let got = got.as_array().unwrap();
    assert_eq!(got.len(), wanted.len(), "{got:?}");
    for (got, &wanted) in got.iter().zip(wanted) {
        floor::assert_near(got.as_f64().unwrap_or(f64::INFINITY), wanted);
    }
}

#[test]
fn inspect_needs_no_daemon() {
    let desk = Desk::new(Some("unix:/no/daemon"));
    let wanted = json!({"triangles": 12, "area": 24.0, "bounds": [[0.0, 0.0, 0.0], [2.0, 2.0, 2.0]], "closed": true, "open_edges": 0, "duplicate_faces": 0, "oriented": true});
    assert_eq!(desk.json("inspect cube.obj"), wanted);
    assert!(desk.text("inspect plates.gltf").contains("closed     no: 6 open edges"));

    desk.write("twice.obj", &CUBE.repeat(2));
    let twice = desk.json("inspect twice.obj");
    assert_eq!((&twice["closed"], &twice["duplicate_faces"]), (&json!(false), &json!(12)));
    assert!(desk.text("inspect twice.obj").contains("closed     no: 12 duplicate faces"));
}

#[test]
fn cast_answers_each_query_and_releases_its_model() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.tcp()));
    let hits = desk.json("cast cube.obj --rays rays.csv");
    assert_eq!((&hits["hit"], &hits["primitive"]), (&json!([true, false]), &json!([10, u32::MAX])));
    assert_numbers(&hits["t"], &[3.0, f64::INFINITY]);
    assert_numbers(&hits["point"][0], &[1.5, 0.5, 2.0]);
    assert_numbers(&hits["normal"][0], &[0.0, 0.0, 1.0]);
    assert_numbers(&hits["uv"][0], &[0.5, 0.25]);
    assert_eq!(desk.text("cast cube.obj --rays rays.csv --query any"), "hit\n1\n0\n");
    assert_eq!(desk.text("cast cube.obj --rays rays.csv --query count"), "count\n2\n0\n");
    assert_eq!(
        desk.text("cast cube.obj --rays rays.csv --query all --fields polygon,object"),
        "ray,polygon,object\n0,5,\"'=lid,top\"\n0,0,box\n"
    );
    let plates =
        desk.json("cast plates.gltf --rays rays.csv --query all --fields t,instance,object");
    assert_eq!(
        (&plates["object"], &plates["offsets"]),
        (&json!(["near", "far"]), &json!([0, 2, 2]))
    );
    assert_numbers(&plates["t"], &[6.0, 9.0]);

    desk.write("points.csv", "x,y,z\n1,1,1.5\n1,1,5\n");
    assert_eq!(desk.text("cast cube.obj --points points.csv --query contains"), "contains\n1\n0\n");
    assert_numbers(&desk.json("cast cube.obj --points points.csv")["t"], &[0.5, 3.0]);
    let distances = desk.json("cast cube.obj --points points.csv --query signed-distance");
    assert_numbers(&distances["signed_distance"], &[-0.5, 3.0]);

    assert_eq!(desk.json("cast cube.obj --rays rays.csv -o hits.npz")["rows"], 2);
    let mut archive = zip::ZipArchive::new(Cursor::new(desk.read("hits.npz"))).unwrap();
    assert_eq!(archive.len(), 7);
    let normals = npyz::NpyFile::new(archive.by_name("normal.npy").unwrap()).unwrap();
    assert_eq!(normals.shape(), [2, 3]);
    assert_numbers(&json!(normals.into_vec::<f32>().unwrap()), &[0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);

    wait_for("the releases", || (desk.json("status")["usage"]["meshes"] == 0).then_some(()));
    assert!(desk.text("status").contains("ready"));
}

#[test]
fn render_frames_the_model_the_right_way_up() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    desk.text("render cube.obj -o cube.png --size 80x60");
    let (width, pixels) = desk.picture("cube.png");
    assert_eq!((width, pixels.len()), (80, 80 * 60));
    let background = pixels[0];
    let on_border =
        |index: usize| [0, 79].contains(&(index % 80)) || [0, 59].contains(&(index / 80));
    assert!(
        pixels.iter().enumerate().all(|(index, &pixel)| !on_border(index) || pixel == background)
    );
    assert!(pixels.iter().filter(|&&pixel| pixel != background).count() > pixels.len() / 4);
    // The brightest channel names the axis of the side that is seen.
    let axis = |x: usize, y: usize| (0..3).max_by_key(|&channel| pixels[y * 80 + x][channel]);
    assert_eq!([axis(58, 32), axis(40, 10), axis(30, 36)], [Some(0), Some(1), Some(2)]);

    let inside = "--size 40x40 --eye 1,1,1.9 --target 1,1,0 --fov 70";
    for mode in ["depth", "ao --samples 64 --radius 0.8"] {
        desk.text(&format!("render cube.obj -o inside.png {inside} --mode {mode}"));
        let (_, pixels) = desk.picture("inside.png");
        let (middle, corner) = (pixels[20 * 40 + 20][0], pixels[5 * 40 + 5][0]);
        assert!(middle > corner, "{mode}: {middle} in the middle, {corner} in the corner");
    }
    assert_eq!(desk.json("render cube.obj -o top.png --size 9x9 --eye 1,3,1 --fov 20")["hits"], 81);
}

#[test]
fn scan_from_inside_a_box_sees_its_walls_through_a_private_daemon() {
    let desk = Desk::new(None);
    let report =
        desk.json("scan cube.obj --at 1,0.5,1 --at 1,1,1 --beams 5 --columns 40 -o cloud.ply");
    assert_eq!((&report["rays"], &report["points"]), (&json!(400), &json!(400)));
    let file = desk.read("cloud.ply");
    let (header, body) = file.split_at(file.len() - 400 * 36);
    let header = str::from_utf8(header).unwrap();
    assert!(
        header.contains("element vertex 400\nproperty float x\n")
            && header.ends_with("end_header\n")
    );
    for (number, row) in bytemuck::pod_collect_to_vec::<u8, [f32; 9]>(body).iter().enumerate() {
        let (point, normal) = (glam::Vec3::from_slice(row), glam::Vec3::from_slice(&row[3..]));
        let lidar = glam::Vec3::new(1.0, if number < 200 { 0.5 } else { 1.0 }, 1.0);
        floor::assert_near((point - 1.0).abs().max_element().into(), 1.0);
        floor::assert_near(point.distance(lidar).into(), row[6].into());
        let elevation = ((point.y - lidar.y) / row[6]).asin().to_degrees();
        assert!((elevation - (-45.0 + 22.5 * (number / 40 % 5) as f32)).abs() < 0.01);
        assert!(normal.dot(lidar - point) > 0.0);
    }
}

#[test]
fn the_demo_draws_a_picture_and_gives_its_rate() {
    let desk = Desk::new(None);
    let output = desk.run("demo -o demo.png --time 1s");
    let [text, log] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && text.contains("Mrays/s"), "{text}{log}");
    let (_, pixels) = desk.picture("demo.png");
    let share = |test: fn([u8; 3]) -> bool| {
        pixels.iter().filter(|&&pixel| test(pixel)).count() * 100 / pixels.len()
    };
    assert!(
        share(|[red, green, blue]| green > red && green > blue.saturating_add(30)) >= 1,
        "no grass"
    );
    assert!(share(|[red, _, blue]| blue > red) >= 30, "no sea or sky");
}

#[test]
fn a_failed_run_says_why_and_leaves_the_output_as_it_was() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.tcp()));
    desk.write("out.png", "old");
    desk.write("broken.obj", "v 0 0 0\nf 1 2 3\n");
    let files = desk.file_count();
    for (line, words) in [
        ("render missing.obj -o out.png", "missing.obj"),
        ("render broken.obj -o out.png", "line 2"),
        ("render cube.obj -o out.jpg", ".png"),
        ("render cube.obj -o no/out.png", "cannot write no/out.png: there is no folder"),
        ("render cube.obj -o out.png --size 0x4", "WIDTHxHEIGHT"),
        ("render cube.obj -o out.png --eye 1,1,1", "eye and target"),
        ("render cube.obj -o out.png --eye 1,nan,1", "3 numbers"),
        ("render cube.obj -o out.png --server unix:/no/daemon", "/no/daemon"),
        ("cast cube.obj -o out.csv", "--rays"),
        ("cast cube.obj --rays cube.obj -o out.csv", ".npy"),
        ("cast cube.obj --rays rays.csv --query contains -o out.csv", "--points"),
        ("cast cube.obj --rays rays.csv -o ./rays.csv", "is an input too"),
        ("status --token-file nowhere", "nowhere"),
    ] {
        desk.fails(line, words);
    }

    let mut endless =
        desk.command("render cube.obj -o out.png --size 64x64 --mode ao --samples 1000000000");
    let mut child = endless.stdout(Stdio::null()).spawn().unwrap();
    wait_for("the render", || {
        (desk.json("status")["counters"]["rays"].as_u64() > Some(64 * 64)).then_some(())
    });
    send(child.id(), Signal::INT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!((desk.read("out.png"), desk.file_count()), (b"old".to_vec(), files));
}

#[test]
fn bad_flags_exit_with_2_before_a_daemon_is_needed() {
    let desk = Desk::new(Some("unix:/no/daemon"));
    for line in [
        "render cube.obj -o out.jpg",
        "cast cube.obj --rays rays.csv --query contains",
        "cast cube.obj --points rays.csv --query count",
        "cast cube.obj --rays rays.csv --query any --fields t",
        "cast cube.obj --rays rays.csv -o rays.csv",
        "scan cube.obj --at 0,0,0 --elevation 0,120 -o out.ply",
    ] {
        assert_eq!(desk.run(line).status.code(), Some(2), "{line}");
    }
    fs::create_dir(desk.path("folder.png")).unwrap();
    desk.fails("render cube.obj -o folder.png", "not a regular file");
}

#[test]
fn names_in_csv_are_inert_and_doubtful_answers_get_a_warning() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    let name = "\u{1b}[0m;=1+1\n@x";
    let named = TWO_PLATES.replace(r#""near""#, &json!(name).to_string()).replace("far", " -1");
    desk.write("named.gltf", &named);
    let line = "cast named.gltf --rays rays.csv --query all --fields object";
    assert_eq!(desk.text(line), "ray,object\n0, [0m;'=1+1 @x\n0,' -1\n");
    assert_eq!(desk.json(line)["object"], json!([name, " -1"]));

    desk.write("points.csv", "1,1,1\n");
    let warning = |line| {
        let output = desk.run(line);
        assert!(output.status.success(), "{line}");
        serde_json::from_slice::<Value>(&output.stdout).unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    assert_eq!(warning("cast cube.obj --points points.csv --query contains --json"), "");
    assert!(
        warning("cast plates.gltf --points points.csv --query contains --json")
            .contains("not closed")
    );
    assert!(
        warning("scan cube.obj --at 1,50,1 --columns 4 -o out.ply --json").contains("sees nothing")
    );
}

#[test]
fn ctrl_c_is_heard_while_nobody_reads_the_output() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    // The answers are larger than a pipe on any size of page.
    desk.write("many.csv", &"1,1,5,0,0,1\n".repeat(40_000));
    let mut command = desk.command("cast cube.obj --rays many.csv");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdout.take().unwrap();
    pipe.read_exact(&mut [0]).unwrap();
    send(child.id(), Signal::INT);
    assert_eq!(wait_for("the exit", || child.try_wait().unwrap()).code(), Some(130));
}

#[test]
fn every_command_has_an_example_in_its_help() {
    for command in ["render", "sun", "sdf", "cast", "scan", "inspect", "demo", "load", "status"] {
        assert!(
            Desk::new(None)
                .text(&format!("{command} --help"))
                .contains(&format!("\n  raycast {command} "))
        );
    }
}
