//! A small build and query with a known answer.

use raycastd_backend::{Backend, Error, Key, MemoryRange, Result, Slice};
use raycastd_model::{Column, Field, Preset, Query, Source};

use crate::Vulkan;

/// The memory key that the test borrows.
const KEY: Key = u64::MAX;
/// Enough squares for a tree of several levels.
const SQUARES: u32 = 64;

/// Builds a staircase and drops a ray on each step. This also compiles the common kernels.
pub fn run(vulkan: &mut Vulkan) -> Result<()> {
    let (mut vertices, mut faces, mut rays) = (Vec::new(), Vec::new(), Vec::new());
    for step in 0..SQUARES {
        let (x, first) = (step as f32, 4 * step);
        vertices.extend([[x, 0.0, x], [x + 1.0, 0.0, x], [x + 1.0, 1.0, x], [x, 1.0, x]]);
        faces.extend([[first, first + 1, first + 2], [first, first + 2, first + 3]]);
        rays.push([x + 0.75, 0.25, 100.0, 0.0, 0.0, 0.0, -1.0, f32::INFINITY]);
    }
    let mesh = vulkan.build_mesh(&vertices, &faces, Preset::Default)?;

    let region =
        |offset, each| MemoryRange { memory: KEY, offset, length: u64::from(SQUARES) * each };
    let input = region(0, 32);
    let output = region(input.length, 16);
    let source = Source::Packed { rays: Column::new(input, SQUARES.into()) };
    let query =
        Query { rays: 0..SQUARES.into(), fields: vec![Field::Record], ..Query::new(source) };
    vulkan.allocate(KEY, input.length + output.length)?;
    let records = vulkan
        .write(input, bytemuck::cast_slice(&rays))
        .and_then(|()| vulkan.run(&mesh, &Slice::new(query, vec![output])))
        .and_then(|_| vulkan.read(output));
    vulkan.detach(KEY);

    let records: Vec<[u32; 4]> = bytemuck::pod_collect_to_vec(&records?);
    let near = |bits, value: f32| (f32::from_bits(bits) - value).abs() < 1e-5;
    for (step, [u, v, instance, primitive]) in (0..).zip(records) {
        if !(near(u, 0.5) && near(v, 0.25) && instance == 0 && primitive == 2 * step) {
            return Err(Error::Driver(format!("the self-test got a wrong answer for ray {step}")));
        }
    }
    Ok(())
}
