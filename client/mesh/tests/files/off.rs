use raycastd_mesh::read_model;

use crate::samples::{OFF, PLY};
use crate::{mesh, refused, resaved};

#[test]
fn every_dialect_reads_like_the_ply() {
    let body = &OFF[OFF.find("8 2 0").unwrap()..];
    let (counts, rows) = body.split_once('\n').unwrap();
    let coloured = rows.replace('\n', " 255 0 0 255 # red\n");
    let dialects = [
        body.to_owned(),
        format!("OFF{body}"),
        format!("# made by hand\nOFF {body}"),
        format!("COFF\n{counts}\n{coloured}"),
        format!("STCNOFF\n8 2\n{rows}"),
        format!("OFF\n8 2 2\n{rows}1 2\n2 3\n"),
    ];
    for bytes in resaved(OFF).into_iter().chain(dialects.map(Vec::from)) {
        assert_eq!(mesh("a.off", bytes), mesh("a.ply", PLY));
    }
    assert_eq!(mesh("a.off", OFF.replace("9 9 9", "5400000.123 9 9")).vertices[0][0], 5400000.123);
}

#[test]
fn errors_name_the_place() {
    for (from, to, expected) in [
        ("OFF", "4OFF", "line 1: \"4OFF\" is not supported"),
        ("OFF", "OFF BINARY", "line 1: \"OFF BINARY\" is not supported"),
        ("OFF", "ply", "line 1: expected counts"),
        ("8 2 0", "4000000000 2 0", "vertex 10: truncated: the header claims 4000000000"),
        ("8 2 0", "8 3 0", "face 2: truncated"),
        ("8 2 0", "8 1 0", "line 13: there are more rows"),
        ("8 2 0", "7 2 0", "line 11: \"0.5\" is not a count"),
        ("9 9 9", "9 9", "line 4: a vertex needs 3"),
        ("9 9 9", "9,5 9 9", "line 4: \"9,5\" is not a number"),
        ("3 7 5 6", "3 8 5 6", "line 13: there is no vertex 8"),
        ("3 7 5 6", "2 7 5", "line 13: a face needs 3 corners"),
        ("3 7 5 6", "4 7 5 6", "line 13: the face claims 4 corners, but 3 numbers follow"),
        ("\n3 7 5 6", " 3 7 5 6 1", "line 12: the face claims 6 corners, but 11 numbers follow"),
    ] {
        refused(read_model, "a.off", OFF.replace(from, to), expected);
    }
    refused(read_model, "a.off", "OFF\n1 0 0\n1 2 3\n", "no faces");
}
