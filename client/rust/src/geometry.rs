//! What the handles of meshes and scenes have in common.

use std::{fmt, ops::Deref, sync::Arc};

use raycastd_model::{Preset, geometry::Bounds};

use crate::{
    Call, Client, Error, Result,
    call::on_runtime,
    net::{self, Content, Shape},
};

/// Settings of a new mesh or scene.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Build {
    pub(crate) origin: Option<[f64; 3]>,
    pub(crate) preset: Preset,
    pub(crate) hides_invalid: bool,
}

impl Build {
    /// Sets the point that coordinates are made relative to before they are rounded to f32. By
    /// default it lies near the geometry's detail; setting it keeps a moving scene's steady.
    pub fn origin(self, origin: [f64; 3]) -> Self {
        Self { origin: Some(origin), ..self }
    }

    /// Sets how a mesh's tree is built.
    pub fn preset(self, preset: Preset) -> Self {
        Self { preset, ..self }
    }

    /// Whether an instance whose transform is singular or not finite is left unseen. By default the
    /// scene is refused.
    pub fn hide_invalid(self, hides_invalid: bool) -> Self {
        Self { hides_invalid, ..self }
    }

    pub(crate) fn origin_of(&self, default: impl FnOnce() -> [f64; 3]) -> Result<[f64; 3]> {
        match self.origin {
            Some(origin) if origin.iter().all(|value| value.is_finite()) => Ok(origin),
            Some(origin) => Err(Error::Invalid(format!("the origin {origin:?} is not finite"))),
            None => Ok(default()),
        }
    }
}

/// What a [`Mesh`] and a [`Scene`] have in common: the queries.
///
/// A handle keeps its geometry, and uploads it again to a daemon that lacks it. The daemon's copy
/// is released when the last clone is dropped.
#[derive(Clone)]
pub struct Geometry(Arc<Handle>);

struct Handle {
    client: Client,
    content: Arc<Content>,
    /// Keeps the hold on the content's root.
    root: Option<Geometry>,
}

impl Geometry {
    /// Shared geometry takes the origin that the daemon suggests, if it `may_move`.
    pub(crate) async fn upload(
        client: &Client,
        new: Content,
        refit_of: Option<String>,
        may_move: bool,
    ) -> Result<Self> {
        let (session, shape) = (client.session(), new.shape.clone());
        let upload = |new, refit_of| {
            on_runtime(session.pool.home, net::upload(session.clone(), new, refit_of))
        };
        let (content, origin) = upload(new, refit_of).await?;
        let geometry = Self::new(client, content, None);
        if !may_move || origin == [0.0; 3] {
            return Ok(geometry);
        }
        Ok(Self::new(client, upload(Content::new(shape, origin, None), None).await?.0, None))
    }

    /// A refit from device memory, which its first query uploads. It keeps the origin.
    pub(crate) fn refitted(&self, shape: Shape, triangle_count: u64) -> Self {
        let root = self.0.root.as_ref().unwrap_or(self);
        let content = Content::new(shape, self.origin(), Some(root.content().clone()));
        Self::new(self.client(), Content { triangle_count, ..content }, Some(root.clone()))
    }

    fn new(client: &Client, content: Content, root: Option<Self>) -> Self {
        client.session().holds.add(&content.id);
        Self(Arc::new(Handle { client: client.clone(), content: Arc::new(content), root }))
    }

    /// Builds a refit from device memory now, rather than with its first query, and gives its
    /// bounds. For other geometry it gives [`bounds`](Self::bounds).
    pub fn measure(&self) -> Call<'_, Option<[[f64; 3]; 2]>> {
        Call::new(move |_| async move {
            let Content { shape, origin, root: root @ Some(_), .. } = &**self.content() else {
                return Ok(self.bounds());
            };
            let twin = Content::new(shape.clone(), *origin, root.clone());
            Ok(Self::upload(self.client(), twin, None, false).await?.bounds())
        })
    }

    /// The daemon's name for this content.
    pub fn id(&self) -> &str {
        &self.0.content.id
    }

    /// The point in world space that the daemon's f32 coordinates are relative to.
    pub fn origin(&self) -> [f64; 3] {
        self.0.content.origin
    }

    /// The lowest and highest corner in world space, or `None` if there are no triangles. A refit
    /// from device memory has none; see [`measure`](Self::measure).
    pub fn bounds(&self) -> Option<[[f64; 3]; 2]> {
        self.0.content.bounds.map(|Bounds { min, max }| [min, max])
    }

    /// The triangles, summed over instances.
    pub fn triangle_count(&self) -> u64 {
        self.0.content.triangle_count
    }

    /// The client that made this handle.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    pub(crate) fn content(&self) -> &Arc<Content> {
        &self.0.content
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(session) = self.client.existing_session() {
            session.holds.remove(&self.content.id);
        }
    }
}

impl fmt::Debug for Geometry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Geometry");
        fields.field("id", &self.id()).field("triangle_count", &self.triangle_count()).finish()
    }
}

/// Drops `handle`, and waits for the releases that this causes.
pub(crate) fn close<'a>(handle: impl Deref<Target = Geometry> + Send + 'a) -> Call<'a, ()> {
    Call::new(|_| async {
        let client = handle.client().clone();
        drop(handle);
        if let Some(session) = client.existing_session() {
            on_runtime(session.pool.home, session.holds.clone().send_releases()).await;
        }
        Ok(())
    })
}

macro_rules! is_geometry {
    ($handle:ident) => {
        impl std::ops::Deref for $handle {
            type Target = Geometry;

            fn deref(&self) -> &Geometry {
                &self.geometry
            }
        }

        impl std::fmt::Debug for $handle {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_tuple(stringify!($handle)).field(&self.geometry).finish()
            }
        }
    };
}

pub(crate) use is_geometry;
