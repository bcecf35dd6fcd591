use raycastd_mesh::{read_points, read_rays};

use crate::samples::{CSV, npy};
use crate::{read, refused, resaved};

/// Each ray as origin, t_min, direction, t_max.
fn rays(name: &str, bytes: impl AsRef<[u8]>) -> Vec<Vec<f64>> {
    let rays = read(read_rays, name, bytes).unwrap();
    rays.iter()
        .map(|ray| [&ray.origin[..], &[ray.t_min], &ray.direction, &[ray.t_max]].concat())
        .collect()
}

#[test]
fn csv_as_people_save_it_reads_like_the_clean_file() {
    let clean = rays("a.csv", CSV);
    assert_eq!(clean.len(), 3);
    assert_eq!(clean[1], [-0.125, 5400000.1, 3.0, 0.001, 0.6, 0.8, 0.0, 2000.0]);
    let european = CSV.replace(',', ";").replace('.', ",");
    let each_line =
        |change: fn(&str) -> String| CSV.lines().map(|line| change(line) + "\n").collect();
    let variants = [
        format!("Survey 25 12 2026;;;;;;;\n;;;;;;;\n{european};;;;;;;\n"),
        format!("sep=;\n{european}"),
        european.replace(';', "\t"),
        european.replace(';', "  "),
        format!("# {}", CSV.replace(',', " ")),
        CSV.to_uppercase().replace("OX", "Origin X (m)").replace(',', " , "),
        CSV.replace("t_min,t_max", "near,Max t"),
        CSV.replace(',', ";"),
        each_line(|line| format!("{line},\"two\nlines, 1\"")),
        CSV.replace("t_max\n", "t_max\nm,m,m,-,-,-,[m],[m]\n"),
        CSV.replace("\n4,", "\n# second pass\nox,oy,oz,dx,dy,dz,t_min,t_max\n4,"),
        each_line(|line| line.rsplit(',').collect::<Vec<_>>().join(",")),
        each_line(|line| format!("\"a, b\",\"{}\",", line.replace(',', "\",\""))),
    ];
    for bytes in resaved(CSV).into_iter().chain(variants.map(Vec::from)) {
        assert_eq!(rays("a.csv", &bytes), clean, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn without_headings_the_width_decides() {
    assert_eq!(
        rays("a.csv", "Rays\n1,2,3,4,5,6"),
        [[1.0, 2.0, 3.0, 0.0, 4.0, 5.0, 6.0, f64::INFINITY]]
    );
    assert_eq!(rays("a.txt", "1 2 3 4 5 6 7 8"), [[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]]);
    assert_eq!(read(read_points, "a.csv", "1,5;2,5;3,5").unwrap(), [[1.5, 2.5, 3.5]]);
    assert_eq!(read(read_points, "a.txt", "# x y z band1\n1 2 3 4").unwrap(), [[1.0, 2.0, 3.0]]);
    assert_eq!(read(read_points, "a.csv", "1.500;2.000;3.250").unwrap(), [[1.5, 2.0, 3.25]]);
    assert_eq!(read(read_points, "a.csv", "0,1,2").unwrap(), [[0.0, 1.0, 2.0]]);
    assert_eq!(read(read_points, "a.csv", "z,id,Y,x\n1,a,2,3").unwrap(), [[3.0, 2.0, 1.0]]);
}

#[test]
fn doubtful_csv_is_refused_with_its_line() {
    for (text, expected) in [
        ("1,2,oops\n4,5,6", "line 1: column z: \"oops\" is not a number"),
        ("x,y,z\n\n\n1,,3", "line 4: column y: the cell is empty"),
        ("x,y,z\n#N/A,2,3", "line 2: column x"),
        ("x,y,z\n1,5,2,5,3,5", "line 2: 6 cells in a table of 3"),
        ("1,2,3\n4,5", "line 2: 2 cells"),
        ("x y z w\n1 3 4", "line 2: 3 cells"),
        ("1,2,3,4", "4 columns without headings"),
        ("north,east,up\n1,2,3", "line 1: unknown headings"),
        ("x,y,z,X\n1,2,3,4", "both name the column x"),
        ("x;y;z\n1.234,5;2;3", "without thousands separators"),
        ("x;y;z\n1.234;2;3\n1,5;2;3", "line 3: \"1,5\" has a comma but \"1.234\" on line 2"),
        ("x\ty\tz\n1,234\t2\t3", "decimals or thousands"),
        ("id,x,y,z\na,1,2,3\nTotal,1,2,3", "line 3: this looks like a row of totals"),
        ("north east up\n1 2 3", "line 1: unknown headings"),
        ("0,1,2\n0.5,1.0,2.0", "line 1: this row may number the columns"),
        (",0,1,2\n0,5,6,7", "line 2: this row has an extra cell"),
        ("x,y,z,note\n1,2,3,\"big\n4,5,6,small", "line 2: a quote that opens here"),
        ("x;y;z\n1.500;2;3", "line 2: the point in \"1.500\" may mark decimals or thousands"),
        ("nothing here", "no table found"),
    ] {
        refused(read_points, "a.csv", text, expected);
    }
    refused(read_rays, "a.csv", CSV.replace("dy", "dw"), "line 1: there is no column dy");
}

#[test]
fn npy_of_any_order_and_real_dtype() {
    let points: Vec<_> = (0..4).map(|i| [0, 1, 2].map(|axis| f64::from(3 * i + axis))).collect();
    let fortran = [0i16, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11];
    for bytes in [
        npy("<f8", false, "(4, 3)", (0..12).flat_map(|x| f64::from(x).to_le_bytes())),
        npy(">f4", false, "(2, 2, 3)", (0u8..12).flat_map(|x| f32::from(x).to_be_bytes())),
        npy("<i2", true, "(2, 2, 3)", fortran.into_iter().flat_map(i16::to_le_bytes)),
    ] {
        assert_eq!(read(read_points, "a.npy", bytes).unwrap(), points);
    }
    assert_eq!(rays("a.npy", npy("|u1", false, "(6,)", 1..7)), rays("a.csv", "1,2,3,4,5,6"));
    assert!(rays("a.npy", npy("<f4", false, "(0, 8)", [])).is_empty());
}

#[test]
fn bad_npy_is_refused() {
    refused(read_rays, "a.npy", npy("|u1", false, "(1, 7)", 0..7), "the shape is [1, 7]");
    refused(read_rays, "a.npy", npy("<f8", false, "(4000000000, 6)", 0..48), "truncated");
    refused(read_rays, "a.npy", npy("<c8", false, "(1, 6)", 0..48), "the dtype '<c8'");
    refused(read_rays, "a.npy", npy("|u1", false, "(1, 6)", 0..12), "6 bytes follow the array");
    refused(read_rays, "a.npy", npy("|u1", false, &"[".repeat(50), []), "structured arrays");
    refused(read_rays, "a.npy", npy("|u1", true, "(4294967296, 4294967296, 6)", []), "too large");
    refused(read_rays, "a.npy", b"\x93NUMPY\x02\0\xff\xff\xff\xff{", "claims 4294967295 bytes");
    refused(read_rays, "a.npy", "1,2,3,4,5,6", "not an NPY file");
}
