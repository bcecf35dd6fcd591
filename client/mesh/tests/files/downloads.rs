//! Compressed files, and what failed downloads leave behind.

use raycastd_mesh::{read_model, read_rays};

use crate::samples::{COMPRESSED_OBJ, CSV, GLTF, OBJ, OFF, PLY, STL, binary_stl};
use crate::{mesh, refused, resaved};

#[test]
fn a_compressed_file_reads_like_the_plain_one() {
    for (extension, name, bytes) in COMPRESSED_OBJ {
        let file = format!("House.OBJ.{}", extension.to_uppercase());
        assert_eq!(mesh(&file, bytes), mesh("a.obj", OBJ));
        // Parallel compressors write several streams, one after another.
        assert_eq!(mesh(&file, bytes.repeat(2)), mesh("a.obj", OBJ.repeat(2)));

        let damaged = format!("damaged {name} data");
        refused(read_model, &file, &bytes[..bytes.len() - 2], &damaged);
        refused(read_model, &file, [&bytes[..90], &vec![0; bytes.len() - 90]].concat(), &damaged);
        refused(read_model, &file, OBJ, &format!("take .{extension} off its name"));
        refused(read_model, "a.obj", bytes, &format!("add .{extension} to its name"));
    }
}

#[test]
fn a_web_page_is_called_that() {
    for page in [
        "<!DOCTYPE html>\n<html lang=\"en\"><p>Not found</p></html>\n",
        "\n\n<HTML>\n<HEAD><TITLE>403 Forbidden</TITLE></HEAD>\n1,2,3,4,5,6\n",
        "<?xml version=\"1.0\"?>\n<!-- sign in -->\n<html></html>\n",
    ] {
        for bytes in resaved(page) {
            for name in ["a.obj", "a.stl", "a.ply", "a.off", "a.glb", "a.3mf", "a.obj.gz"] {
                refused(read_model, name, &bytes, "this is an HTML page");
            }
            refused(read_rays, "a.csv", &bytes, "this is an HTML page");
        }
    }
    let denied = "<?xml version=\"1.0\"?>\n<Error><Code>AccessDenied</Code></Error>";
    refused(read_model, "a.obj", denied, "XML error page");
    assert_eq!(mesh("a.obj", format!("# <html>\n{OBJ}")), mesh("a.obj", OBJ));
}

#[test]
fn text_that_ends_in_zero_bytes_is_refused() {
    let padded = |text: &str| text.to_owned() + &"\0".repeat(24);
    let triangle = padded("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n");
    refused(read_model, "a.obj", &triangle, "line 5: the file ends in zero bytes");
    refused(read_model, "a.obj", &resaved(&triangle)[1], "line 5: the file ends in zero bytes");
    refused(read_model, "a.obj", &resaved(&triangle)[3][..99], "line 5: the file ends in zero");
    refused(read_rays, "a.csv", padded(CSV), "line 5: the file ends in zero bytes");
    refused(read_model, "a.glb", [0; 99], "only zero bytes");

    let names = ["a.obj", "a.off", "a.ply", "a.stl", "a.gltf"];
    for (name, text) in names.into_iter().zip([OBJ, OFF, PLY, STL, GLTF]) {
        for cut in 4..=text.len() {
            let line = 1 + text[..cut].matches('\n').count();
            let bytes = text[..cut].to_owned() + &"\0".repeat(1 + text.len() - cut);
            refused(read_model, name, bytes, &format!("line {line}: the file ends in zero bytes"));
        }
    }
}

#[test]
fn a_block_of_zero_bytes_is_refused_even_in_a_comment() {
    let with_zeros = |count| OBJ.replace("roof\nmtllib", &("\0".repeat(count) + "\nmtllib"));
    refused(read_model, "a.obj", with_zeros(4096), "line 1: the file has a block of zero bytes");
    assert_eq!(mesh("a.obj", with_zeros(80)), mesh("a.obj", OBJ));
}

#[test]
fn utf16_without_a_mark_is_not_taken_for_an_unfinished_download() {
    for bytes in &resaved(OBJ)[3..5] {
        refused(read_model, "a.obj", &bytes[2..], "UTF-16 without a byte-order mark");
    }
}

#[test]
fn a_binary_stl_that_ends_in_zero_bytes_is_refused() {
    let mut bytes = binary_stl();
    bytes[84 + 2 * 50..].fill(0);
    refused(read_model, "a.stl", bytes, "facet 2: the file ends in zero bytes");
}
