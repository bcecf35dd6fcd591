use raycastd_mesh::{Model, read_model};

use crate::samples::{THREE_MF, model_part, three_mf};
use crate::{read, refused, resaved};

fn model(bytes: impl AsRef<[u8]>) -> Model {
    read(read_model, "a.3mf", bytes).unwrap()
}

fn edited(from: &str, to: &str) -> Vec<u8> {
    assert!(model_part().contains(from), "{from}");
    three_mf(model_part().replace(from, to), &[])
}

#[test]
fn components_become_instances_with_names_and_materials() {
    let camp = model(THREE_MF);
    assert_eq!((camp.meshes.len(), camp.meshes[0].vertices[3]), (1, [0.0, 0.0, 4.0]));
    assert_eq!(camp.instances.iter().map(|one| &one.name).collect::<Vec<_>>(), ["tent"; 2]);
    let turned = [[0.0, -1.0, 0.0, 0.0], [1.0, 0.0, 0.0, 10.0], [0.0, 0.0, 1.0, 5.0]];
    assert_eq!(camp.instances[0].transform, turned);
    // As lib3mf gives them.
    assert_eq!(camp.summary().bounds, [[-3.0, -2.0, 5.0], [0.0, 12.0, 9.0]]);
    assert_eq!(camp.material_names, ["canvas", "mesh & net"]);
    assert_eq!(camp.flatten().unwrap().materials, [0, 0, 0, 1, 0, 0, 0, 1]);

    assert_eq!(model(edited(" name=\"tent\"", "")).instances[0].name, "camp");
    assert_eq!(model(edited(" pid=\"1\" p1", " pid=\"9\" p1")).material_names, ["canvas", ""]);
    assert_eq!(
        model(edited("\"2.000000\"", "\" 5400000.123\"")).meshes[0].vertices[1][0],
        5400000.123
    );
}

#[test]
fn spelling_and_optional_extensions_change_nothing() {
    let part = model_part();
    let slices = "<s:slice><s:vertex x=\"1\"/><vertex/></s:slice><!-- <vertex/> --></mesh>";
    let prefixed = part.replace('<', "<c:").replace("<c:/", "</c:").replace("<c:?", "<?");
    let spellings = [
        part.replace('"', "'"),
        part.replace("</mesh>", slices),
        part.replace(" pid=\"1\" p1", " p1"),
        part.replace(" unit=", " requiredextensions=\"p m\" unit="),
        prefixed.replace("xmlns=", "xmlns:c="),
    ];
    for bytes in resaved(&part).into_iter().chain(spellings.map(Vec::from)) {
        assert_eq!(model(three_mf(bytes, &[])), model(THREE_MF));
    }
}

/// As Bambu Studio and OrcaSlicer write: the root only points at meshes, and ids repeat.
#[test]
fn objects_may_lie_in_other_parts() {
    let root = r#"<model><resources><object id="3"><components>
        <component p:path="/3D/Objects/My%20Camp.model" objectid="3" transform="0 1 0 -1 0 0 0 0 1 0 0 5"/>
        <component p:path="/3D/Objects/modifier.model" objectid="2"/>
        </components></object></resources><build><item objectid="3"/></build></model>"#;
    let (camp, modifier) = (model_part(), model_part().replace("type=\"model\"", "type=\"other\""));
    let with = |camp: &str| {
        three_mf(
            root,
            &[("3D/Objects/my camp.model", camp), ("3D/Objects/modifier.model", &modifier)],
        )
    };
    assert_eq!(model(with(&camp)), model(THREE_MF));
    let expected = "my camp.model: line 2: its unit is inch, but the root's is millimeter";
    refused(read_model, "a.3mf", with(&camp.replace("millimeter", "inch")), expected);
    refused(read_model, "a.3mf", three_mf(root, &[]), "line 2: there is no part");
}

#[test]
fn errors_name_the_place() {
    for (from, to, expected) in [
        ("2.000000", "2,5", "3D/3dmodel.model: line 13: \"2,5\" is not a number"),
        ("2.000000", "NaN", "line 13: the vertex [NaN"),
        (" z=\"4.000000\"", "", "line 15: <vertex> has no z"),
        ("v3=\"1\"", "v3=\"4\"", "line 18: there is no vertex 4 among 4"),
        ("p1=\"2\"", "p1=\"3\"", "line 21: there is no material 3 among 3"),
        ("id=\"3\" name", "id=\"2\" name", "line 25: there are two objects with the id 2"),
        (" 10 0 0", " 10 0", "line 27: a transform needs 12 numbers, not 11"),
        (" 10 0 0", " inf 0 0", "object 2: its transform is not finite"),
        ("objectid=\"2\"", "objectid=\"7\"", "there is no object 7"),
        ("objectid=\"2\"", "objectid=\"3\"", "object 3: it holds itself"),
        ("<item", "<p:item", "its <build> has no items"),
        (" unit=", " requiredextensions=\"p b\" unit=", "beamlattice/2017/02 is not supported"),
        ("</mesh>", "", "line 24: not valid XML"),
        ("</model>", "", "truncated: an element is not closed"),
        ("</model>\n", "\0\0\0\0", "line 35: the file ends in zero bytes"),
    ] {
        refused(read_model, "a.3mf", edited(from, to), expected);
    }
    refused(read_model, "a.3mf", &THREE_MF[..900], "truncated, or not a ZIP archive");
    let mut flipped = THREE_MF.to_vec();
    flipped[300] ^= 1;
    refused(read_model, "a.3mf", flipped, "3D/3dmodel.model: damaged");
}

#[test]
fn a_small_file_cannot_ask_for_unbounded_memory() {
    let name = "n".repeat(1000);
    let doubling = |id| {
        let half = format!("<component objectid=\"{}\"/>", id - 1).repeat(2);
        format!("<object id=\"{id}\" name=\"{name}\"><components>{half}</components></object>")
    };
    let objects: String = (4..60).map(doubling).collect();
    let bomb = model_part().replace("</resources>", &(objects + "</resources>"));
    let bomb = three_mf(bomb.replace("objectid=\"3\" p:", "objectid=\"59\" p:"), &[]);
    refused(read_model, "a.3mf", bomb, "the limit for its size");

    // The last entry of the archive's directory has the model's unpacked size at byte 24.
    for (size, expected) in [(4_000_000_000u32, "the limit for its size"), (99, "more than the 99")]
    {
        let mut bytes = three_mf(model_part(), &[]);
        let entry = bytes.windows(4).rposition(|word| word == b"PK\x01\x02").unwrap();
        bytes[entry + 24..][..4].copy_from_slice(&size.to_le_bytes());
        refused(read_model, "a.3mf", bytes, expected);
    }
}
