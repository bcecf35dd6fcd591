//! The handlers of `raycastd.v1.Raycaster`, but for `Query`.

use std::sync::Arc;

use raycastd_proto::wire::{self, raycaster_server::Raycaster};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    clients::Client,
    error::Error,
    state::State,
    store::{self, Content},
};

type Reply<T> = Result<Response<T>, Status>;

pub struct Service(pub Arc<State>);

impl Service {
    /// Stores an upload, builds it, and takes a hold on it.
    async fn keep(&self, client: &Client, content: Content) -> Reply<wire::Geometry> {
        let state = &self.0;
        let geometry = state.store.insert(content);
        let summary = state.device.build(&client.id, &geometry).await?;
        state.store.hold(&client.id, &geometry)?;
        Ok(Response::new(geometry.describe(summary)))
    }
}

#[tonic::async_trait]
impl Raycaster for Service {
    async fn get_status(
        &self,
        _: Request<wire::GetStatusRequest>,
    ) -> Reply<wire::GetStatusResponse> {
        Ok(Response::new(self.0.status()))
    }

    async fn upload_mesh(
        &self,
        request: Request<Streaming<wire::UploadMeshRequest>>,
    ) -> Reply<wire::Geometry> {
        let client = caller(&request)?;
        let content =
            store::receive_mesh(self.0.uploader(&client.id), request.into_inner()).await?;
        self.keep(&client, content).await
    }

    async fn upload_scene(
        &self,
        request: Request<Streaming<wire::UploadSceneRequest>>,
    ) -> Reply<wire::Geometry> {
        let client = caller(&request)?;
        let content =
            store::receive_scene(self.0.uploader(&client.id), request.into_inner()).await?;
        self.keep(&client, content).await
    }

    async fn hold(&self, request: Request<wire::HoldRequest>) -> Reply<wire::HoldResponse> {
        let (client, store) = (caller(&request)?, &self.0.store);
        let (found, missing) = store.get_all(&client.id, request.into_inner().ids);
        found.iter().try_for_each(|geometry| store.hold(&client.id, geometry))?;
        missing?;
        Ok(Response::new(wire::HoldResponse {}))
    }

    async fn release(
        &self,
        request: Request<wire::ReleaseRequest>,
    ) -> Reply<wire::ReleaseResponse> {
        self.0.store.release(&caller(&request)?.id, &request.get_ref().ids).await?;
        Ok(Response::new(wire::ReleaseResponse {}))
    }

    async fn inject_fault(
        &self,
        request: Request<wire::InjectFaultRequest>,
    ) -> Reply<wire::InjectFaultResponse> {
        if !self.0.config.testing.allow_faults {
            return Err(Error::FaultsOff.into());
        }
        let fault = request.get_ref().fault.parse().map_err(|why| Error::invalid("fault", why))?;
        self.0.device.inject(fault).await?;
        Ok(Response::new(wire::InjectFaultResponse {}))
    }
}

/// The client that admission found for this call.
fn caller<T>(request: &Request<T>) -> Result<Arc<Client>, Error> {
    let client = request.extensions().get::<Arc<Client>>().cloned();
    client.ok_or_else(|| Error::Internal("the call bypassed admission".into()))
}
