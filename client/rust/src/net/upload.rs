//! Giving a daemon new geometry.

use std::sync::Arc;

use raycastd_model::geometry::Bounds;

use super::{Content, Failure, Session};
use crate::{Result, origin::absolute};

/// Uploads new geometry. A mesh with the faces of `refit_of` goes without them if it can. Also
/// gives the origin that the daemon suggests.
pub(crate) async fn upload(
    session: Arc<Session>,
    new: Content,
    mut refit_of: Option<String>,
) -> Result<(Content, [f64; 3])> {
    let mut attempts = session.attempts(Some(&new));
    let geometry = loop {
        let connection = attempts.connection().await?;
        match new.send(&connection, refit_of.as_deref()).await {
            Ok(geometry) => break geometry,
            Err(Failure::Missing { .. }) if refit_of.is_some() => refit_of = None,
            Err(failure) => attempts.recover(connection, failure).await?,
        }
    };
    drop(attempts);
    let bounds = geometry.bounds_min.zip(geometry.bounds_max).map(|corners| {
        let [min, max] =
            [corners.0, corners.1].map(|corner| absolute::<f64>(corner.into(), new.origin));
        Bounds { min, max }
    });
    let content =
        Content { id: geometry.id, triangle_count: geometry.triangle_count, bounds, ..new };
    Ok((content, geometry.suggested_origin.unwrap_or_default().into()))
}
