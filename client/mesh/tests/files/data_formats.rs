//! Files from public test sets, against the values in `formats/expected.tsv`.

use std::path::PathBuf;

#[test]
#[ignore = "needs RAYCASTD_TEST_DATA"]
fn every_file_gives_the_expected_figures() {
    let data = std::env::var_os("RAYCASTD_TEST_DATA").expect("RAYCASTD_TEST_DATA is set");
    let folder = PathBuf::from(data).join("formats");
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    assert!(table.lines().count() > 1);
    for row in table.lines().skip(1) {
        let cells: Vec<_> = row.split('\t').collect();
        let expected: Vec<f64> = cells[1..9].iter().map(|cell| cell.parse().unwrap()).collect();
        let size = expected[2..].iter().fold(0.0, |most, x| x.abs().max(most));
        let model = raycastd_mesh::read_model(folder.join(cells[0])).unwrap();
        for summary in [model.summary(), model.flatten().unwrap().summary()] {
            let mut bounds = summary.bounds.as_flattened().iter().zip(&expected[2..]);
            // The area of a quad that is not quite planar depends on how it is cut.
            let agrees = summary.triangles as f64 == expected[0]
                && (summary.area / expected[1] - 1.0).abs() < 1e-5
                && bounds.all(|(found, expected)| (found - expected).abs() <= 1e-6 * size);
            assert!(agrees, "{row}\n{summary:?}");
        }
    }
}
