//! A client that sends exactly what it is given, once.

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use bytes::Bytes;
use raycastd_proto::{
    CLIENT_KEY, Instance,
    v1::{self, Field, QueryRequest, QueryResponse, raycaster_client::RaycasterClient},
};
use raycastd_tests::daemon::{Daemon, PATIENCE};
use tokio::time::timeout;
use tonic::{
    Request, Status, Streaming,
    transport::{Channel, Endpoint},
};

pub const IDENTITY: [[f64; 4]; 3] = [[1., 0., 0., 0.], [0., 1., 0., 0.], [0., 0., 1., 0.]];

/// Connects to `HOST:PORT` or `unix:PATH`.
pub async fn channel(address: &str) -> Channel {
    let uri =
        if address.starts_with("unix:") { address.into() } else { format!("http://{address}") };
    Endpoint::from_shared(uri).unwrap().connect().await.unwrap()
}

#[derive(Clone)]
pub struct Caller {
    pub channel: Channel,
    pub id: String,
    pub authorization: Option<String>,
}

impl Caller {
    /// A new client on a connection of its own.
    pub async fn new(daemon: &Daemon) -> Self {
        Self::on(channel(daemon.tcp()).await)
    }

    pub fn on(channel: Channel) -> Self {
        Self { channel, id: format!("{:x}", rand::random::<u64>()), authorization: None }
    }

    pub fn rpc(&self) -> RaycasterClient<Channel> {
        RaycasterClient::new(self.channel.clone())
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert(CLIENT_KEY, self.id.parse().unwrap());
        if let Some(value) = &self.authorization {
            request.metadata_mut().insert("authorization", value.parse().unwrap());
        }
        request.set_timeout(PATIENCE);
        request
    }

    pub async fn try_status(&self) -> Result<v1::GetStatusResponse, Status> {
        Ok(self.rpc().get_status(self.request(v1::GetStatusRequest {})).await?.into_inner())
    }

    pub async fn status(&self) -> v1::GetStatusResponse {
        self.try_status().await.unwrap()
    }

    pub async fn usage(&self) -> v1::Usage {
        self.status().await.usage.unwrap()
    }

    pub async fn counters(&self) -> v1::Counters {
        self.status().await.counters.unwrap()
    }

    /// Of every cause.
    pub async fn recoveries(&self) -> u64 {
        self.counters().await.recoveries.values().sum()
    }

    pub async fn upload(&self, parts: Vec<v1::UploadMeshRequest>) -> Result<v1::Geometry, Status> {
        Ok(self.rpc().upload_mesh(self.request(tokio_stream::iter(parts))).await?.into_inner())
    }

    pub async fn upload_scene(&self, part: v1::UploadSceneRequest) -> Result<v1::Geometry, Status> {
        Ok(self.rpc().upload_scene(self.request(tokio_stream::once(part))).await?.into_inner())
    }

    pub async fn hold(&self, ids: &[&str]) -> Result<(), Status> {
        let ids = ids.iter().map(|&id| id.into()).collect();
        self.rpc().hold(self.request(v1::HoldRequest { ids })).await.map(drop)
    }

    pub async fn release(&self, id: &str) -> Result<(), Status> {
        self.rpc()
            .release(self.request(v1::ReleaseRequest { ids: vec![id.into()] }))
            .await
            .map(drop)
    }

    pub async fn inject(&self, fault: &str) -> Result<(), Status> {
        let request = self.request(v1::InjectFaultRequest { fault: fault.into() });
        self.rpc().inject_fault(request).await.map(drop)
    }

    /// Starts a query. Its first slice is done when this returns.
    pub async fn start(&self, query: QueryRequest) -> Result<Streaming<QueryResponse>, Status> {
        Ok(self.rpc().query(self.request(query)).await?.into_inner())
    }

    pub async fn query(&self, query: QueryRequest) -> Result<Chunks, Status> {
        Chunks::read(self.start(query).await?).await
    }
}

#[derive(Debug)]
pub struct Chunks(pub Vec<QueryResponse>);

impl Chunks {
    pub async fn read(mut stream: Streaming<QueryResponse>) -> Result<Self, Status> {
        let mut chunks = Vec::new();
        while let Some(chunk) = timeout(PATIENCE, stream.message()).await.unwrap()? {
            chunks.push(chunk);
        }
        Ok(Self(chunks))
    }

    /// One field, joined over all chunks.
    pub fn field<T: Pod>(&self, field: Field) -> Vec<T> {
        let parts = self.0.iter().flat_map(|chunk| &chunk.fields);
        let parts = parts.filter(|part| part.field() == field);
        parts.flat_map(|part| pod_collect_to_vec::<u8, T>(&part.data)).collect()
    }
}

pub fn bytes<T: Pod>(elements: &[T]) -> Bytes {
    Bytes::copy_from_slice(cast_slice(elements))
}

pub fn column<T: Pod>(elements: &[T]) -> v1::Column {
    v1::Column { storage: Some(v1::column::Storage::Data(bytes(elements))), ..Default::default() }
}

pub fn numbers(fields: &[Field]) -> Vec<i32> {
    fields.iter().map(|&field| field.into()).collect()
}

/// A whole mesh in one message.
pub fn mesh(vertices: &[[f32; 3]], faces: &[[u32; 3]]) -> v1::UploadMeshRequest {
    let (vertex_count, face_count) = (vertices.len() as u64, faces.len() as u64);
    let header = v1::MeshHeader { vertex_count, face_count, ..Default::default() };
    v1::UploadMeshRequest { header: Some(header), vertices: bytes(vertices), faces: bytes(faces) }
}

/// A whole scene in one message, with an instance of one mesh for each transform.
pub fn scene(mesh_id: &str, transforms: &[[[f64; 4]; 3]]) -> v1::UploadSceneRequest {
    let instances: Vec<_> =
        transforms.iter().map(|&transform| Instance { transform, mesh: 0, mask: !0 }).collect();
    v1::UploadSceneRequest {
        header: Some(v1::SceneHeader { instance_count: instances.len() as u64, origin: None }),
        mesh_ids: vec![mesh_id.into()],
        instances: bytes(&instances),
    }
}
