//! Tiny geometry, and a slice of every kind that the model's tables allow.

use raycastd_backend::{Backend, Filling, Key, MemoryRange, Result, Slice};
use raycastd_model::{
    Aim, Column, Cull, Field, IDENTITY, InsideRule, Instance, Materials, Paths, Preset, Query,
    Question, SceneFrame, Source, Sums,
};

use crate::{Geometry, Vulkan, gpu::Gpu};

/// The memory key that the samples borrow. The first half is read, and the second written.
pub const KEY: Key = u64::MAX;
pub const MEMORY_BYTES: u64 = 2 * HALF;
pub const RAYS: u64 = 1024;
/// Room for the widest column or field.
const HALF: u64 = 64 * RAYS;
/// The directions of each point of a sum.
const DIRECTIONS: u32 = 32;

type Sample = Query<Column<MemoryRange>>;

/// What may make a question launch other kernels. Each is tried on each, where the rules allow.
const OPTIONS: [fn(&mut Sample); 6] = [
    |_| {},
    |query| query.inside_rule = InsideRule::Winding,
    |query| query.inside_rule = InsideRule::Enclosed,
    |query| query.masks = Some(column(1)),
    |query| query.cull = Cull::Front,
    |query| {
        if let Some(paths) = &mut query.paths {
            (paths.receivers, paths.edges) = (Some(column(1)), Some(column(2)));
        }
    },
];

/// One number serves as every coordinate, share and weight.
pub fn numbers() -> Vec<f32> {
    vec![0.25; HALF as usize / 4]
}

/// A mesh of two open faces across the rays, and a scene of it. Making them runs every kind of
/// build and refit.
pub fn geometries(vulkan: &mut Vulkan) -> Result<[Geometry; 2]> {
    let corners = |reach| [[reach, 0.0, 0.0], [0.0, reach, 0.0], [0.0, 0.0, reach]];
    let (vertices, faces) = ([corners(2.0), corners(3.0)].concat(), [[0, 1, 2], [3, 4, 5]]);
    let base = vulkan.build_mesh(&vertices, &faces, Preset::Default)?;
    let mesh = vulkan.refit_mesh(&base, &vertices, &faces)?;
    let meshes = [vulkan.with_materials(mesh, &[0, 0])?];
    let instances = [Instance { transform: IDENTITY, mesh: 0, mask: u32::MAX }; 2];
    let scene = vulkan.build_scene(&meshes, &instances, &[])?;
    if vulkan.capabilities().imports_device_memory {
        let template = vulkan.scene_template(&instances, &[])?;
        let frame = SceneFrame { mesh_origins: vec![[0.0; 3]], ..SceneFrame::default() };
        let filling = Filling::Scene { placements: Vec::new(), frame, merged: None };
        // The second filling is a refit.
        for _ in 0..2 {
            vulkan.fill(&template, &meshes, &filling)?.settle()?;
        }
    }
    let [mesh] = meshes;
    Ok([mesh, scene])
}

/// For each option and question: all the fields that can come together, and each that comes alone.
pub fn slices(gpu: &Gpu) -> Vec<Slice> {
    let mut slices = Vec::new();
    for option in OPTIONS {
        for question in Question::EVERY {
            let valid = |fields: &[Field]| {
                let mut query = query(question, fields);
                option(&mut query);
                Some(slice(query)).filter(|slice| slice.check(&gpu.capabilities).is_ok())
            };
            let given = Field::EVERY.iter().filter(|one| one.info().questions.contains(&question));
            let mut together = Vec::new();
            // The fields of all hits are valid only beside a count, whose row comes after theirs.
            for &field in given.rev() {
                if field.is_reduction() || field == Field::Record {
                    slices.extend(valid(&[field]));
                } else if valid(&[&together[..], &[field]].concat()).is_some() {
                    together.push(field);
                }
            }
            slices.extend(valid(&together));
        }
    }
    slices
}

fn column(length: u64) -> Column<MemoryRange> {
    Column::new(MemoryRange { memory: KEY, offset: 0, length: HALF }, length)
}

fn query(question: Question, fields: &[Field]) -> Sample {
    let source = match fields {
        _ if question.is_about_points() => Source::Points { points: column(RAYS) },
        [Field::Record] => Source::Packed { rays: column(RAYS) },
        _ => Source::Vectors {
            origins: Column { repeat: DIRECTIONS.into(), ..column(RAYS / u64::from(DIRECTIONS)) },
            aim: Aim::Directions,
            aims: column(DIRECTIONS.into()),
            normals: None,
            offset: None,
            margin: None,
        },
    };
    let (is_sum, is_path) = (fields == [Field::Sums], question == Question::Paths);
    let lights = is_sum.then(|| column(1));
    Query {
        rays: 0..RAYS,
        question,
        fields: fields.to_vec(),
        materials: (is_path || question == Question::Transmittance)
            .then(|| Materials { bands: 1, table: column(1) }),
        paths: is_path.then(|| Paths {
            bounces: 1,
            seed: 0,
            weights: None,
            by: Default::default(),
            scale: 0,
            receivers: None,
            edges: lights,
            lights,
        }),
        sums: is_sum.then(|| Sums {
            group_size: DIRECTIONS,
            channels: 1,
            weights: Some(column(DIRECTIONS.into())),
            cosine: false,
            mean: false,
        }),
        ..Query::new(source)
    }
}

fn slice(query: Sample) -> Slice {
    let outputs = vec![MemoryRange { memory: KEY, offset: HALF, length: HALF }; query.fields.len()];
    let has_page = query.question == Question::All || query.fields == [Field::Tally];
    let mut slice = Slice { band_sets: vec![1], ..Slice::new(query, outputs) };
    slice.page.capacity = if has_page { 2 * RAYS as u32 } else { 0 };
    slice
}
