//! Uploads that come with a query.

use futures_util::stream;
use raycastd_proto::wire::{Upload, upload::Geometry};
use tonic::Status;

use super::{mesh::receive_mesh, scene::receive_scene, uploader::Uploader};
use crate::error::{Error, require};

/// Stores and holds it, and leaves the build to the query.
pub async fn receive_carried(uploader: Uploader<'_>, upload: Upload) -> Result<(), Status> {
    let content = match upload.geometry {
        Some(Geometry::Mesh(mesh)) => receive_mesh(uploader, stream::iter([Ok(mesh)])).await?,
        Some(Geometry::Scene(scene)) => receive_scene(uploader, stream::iter([Ok(scene)])).await?,
        None => return Err(Error::invalid("uploads", "expected a mesh or a scene").into()),
    };
    require(content.is_shared(), "uploads", "only shared geometry, which has an id")?;
    Ok(uploader.store.hold(uploader.client, &uploader.store.insert(content))?)
}
