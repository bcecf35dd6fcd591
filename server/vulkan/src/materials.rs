//! Writing each face's material into a mesh's leaves.

use raycastd_backend::Result;
use raycastd_gpu::{CommandList, Span};
use raycastd_kernels::{MATERIALS, params::MaterialParams};
use raycastd_model::require;

use crate::{
    Geometry,
    build::Builder,
    geometry::{Kind, Tree},
    gpu::Gpu,
};

/// `materials` has one for each face.
pub(crate) fn record(builder: &mut Builder, tree: &Tree, materials: &Span) -> Result<()> {
    builder.pass(&MATERIALS, tree.leaf_count, |access, _| MaterialParams {
        leaves: access.write(&tree.leaves()),
        materials: access.read(materials),
        count: tree.leaf_count,
        padding: 0,
    })
}

pub(crate) fn give(gpu: &mut Gpu, mesh: &Geometry, materials: &[u32]) -> Result<()> {
    let mut list = CommandList::default();
    let uploaded = gpu.upload(&mut list, materials)?;
    let mut builder = Builder::new(gpu, list, materials.len() as u32)?;
    let kept =
        if let Kind::Template(template) = &mesh.0.kind { template.materials() } else { None };
    let fits =
        matches!(mesh.0.kind, Kind::Mesh { face_count, .. } if face_count == materials.len());
    require(fits || kept.is_some(), "materials", "a mesh takes one for each face")?;
    mesh.0.tree.iter().try_for_each(|tree| record(&mut builder, tree, &uploaded))?;
    builder.submit()?.wait()?;
    kept.into_iter().for_each(|kept| _ = kept.set(uploaded.clone()));
    Ok(())
}
