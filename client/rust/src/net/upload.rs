//! Giving a daemon new geometry.

use std::sync::Arc;

use raycastd_model::geometry::Bounds;
use raycastd_proto::wire::Vector3;

use super::{Content, Failure, Session, Shape};
use crate::{Result, origin::absolute};

/// Uploads new geometry. A mesh with the faces of `refit_of` goes without them if it can.
pub(crate) async fn upload(
    session: Arc<Session>,
    shape: Shape,
    origin: [f64; 3],
    mut refit_of: Option<String>,
) -> Result<Content> {
    let unnamed = Content { id: String::new(), triangle_count: 0, bounds: None, origin, shape };
    let mut attempts = session.attempts(Some(&unnamed));
    let geometry = loop {
        let connection = attempts.connection().await?;
        match unnamed.send(&connection, refit_of.as_deref()).await {
            Ok(geometry) => break geometry,
            Err(Failure::Missing { .. }) if refit_of.is_some() => refit_of = None,
            Err(failure) => attempts.recover(connection, failure).await?,
        }
    };
    drop(attempts);
    let corner = |Vector3 { x, y, z }| absolute([x, y, z], origin);
    let bounds = geometry.bounds_min.zip(geometry.bounds_max);
    Ok(Content {
        id: geometry.id,
        triangle_count: geometry.triangle_count,
        bounds: bounds.map(|(low, high)| Bounds { min: corner(low), max: corner(high) }),
        ..unnamed
    })
}
