//! A proxy that picks a daemon for each call, and lets a test watch and spoil the queries.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use prost::Message;
use raycastd_proto::{
    ROUTE_KEY,
    v1::{raycaster_client::RaycasterClient, raycaster_server::*, *},
};
use tokio::{net::TcpListener, runtime::Runtime};
use tokio_stream::{StreamExt, wrappers::TcpListenerStream};
use tonic::{
    Request, Response, Status, Streaming,
    codegen::BoxStream,
    transport::{Channel, Endpoint, Server},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Balance {
    /// By the hash of the routing key.
    ByRoute,
    /// Queries go to the first daemon and all else to the last, as a proxy that goes round may do.
    Apart,
}

/// A query that passed through.
#[derive(Clone)]
pub struct Seen {
    pub route: String,
    pub peer: SocketAddr,
    pub bytes: usize,
}

/// Gets the number of a query, and each of its responses.
type Spoiler = dyn Fn(usize, QueryResponse) -> Result<QueryResponse, Status> + Send + Sync;

pub struct Relay {
    pub address: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _runtime: Runtime,
}

struct Service {
    daemons: Vec<Channel>,
    balance: Balance,
    seen: Arc<Mutex<Vec<Seen>>>,
    spoil: Arc<Spoiler>,
}

impl Relay {
    pub fn new(daemons: &[&str], balance: Balance) -> Self {
        Self::start(daemons, balance, Arc::new(|_, response| Ok(response)))
    }

    pub fn spoiling(
        daemon: &str,
        spoil: impl Fn(usize, QueryResponse) -> Result<QueryResponse, Status> + Send + Sync + 'static,
    ) -> Self {
        Self::start(&[daemon], Balance::ByRoute, Arc::new(spoil))
    }

    fn start(daemons: &[&str], balance: Balance, spoil: Arc<Spoiler>) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let seen = Arc::<Mutex<_>>::default();
        let context = runtime.enter();
        let channel = |address| Endpoint::new(format!("http://{address}")).unwrap().connect_lazy();
        let service = Service {
            daemons: daemons.iter().map(channel).collect(),
            balance,
            seen: seen.clone(),
            spoil,
        };
        let server = Server::builder().add_service(RaycasterServer::new(service));
        runtime.spawn(server.serve_with_incoming(TcpListenerStream::new(listener)));
        drop(context);
        Self { address, seen, _runtime: runtime }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

fn route<T>(request: &Request<T>) -> String {
    request.metadata().get(ROUTE_KEY).expect("each call has a route").to_str().unwrap().into()
}

impl Service {
    fn daemon<T>(&self, request: &Request<T>, is_query: bool) -> RaycasterClient<Channel> {
        let mut hasher = DefaultHasher::new();
        route(request).hash(&mut hasher);
        let index = match self.balance {
            Balance::ByRoute => hasher.finish() as usize % self.daemons.len(),
            Balance::Apart if is_query => 0,
            Balance::Apart => self.daemons.len() - 1,
        };
        RaycasterClient::new(self.daemons[index].clone())
    }
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Raycaster for Service {
    async fn query(&self, request: Request<QueryRequest>) -> Answer<BoxStream<QueryResponse>> {
        let number = {
            let (peer, bytes) = (request.remote_addr().unwrap(), request.get_ref().encoded_len());
            let mut seen = self.seen.lock().unwrap();
            seen.push(Seen { route: route(&request), peer, bytes });
            seen.len() - 1
        };
        let responses = self.daemon(&request, true).query(request).await?.into_inner();
        let spoil = self.spoil.clone();
        Ok(Response::new(Box::pin(responses.map(move |response| spoil(number, response?)))))
    }

    async fn upload_mesh(
        &self,
        request: Request<Streaming<UploadMeshRequest>>,
    ) -> Answer<Geometry> {
        self.daemon(&request, false)
            .upload_mesh(request.map(|parts| parts.map_while(Result::ok)))
            .await
    }

    async fn upload_scene(
        &self,
        request: Request<Streaming<UploadSceneRequest>>,
    ) -> Answer<Geometry> {
        self.daemon(&request, false)
            .upload_scene(request.map(|parts| parts.map_while(Result::ok)))
            .await
    }

    async fn get_status(&self, request: Request<GetStatusRequest>) -> Answer<GetStatusResponse> {
        self.daemon(&request, false).get_status(request).await
    }

    async fn hold(&self, request: Request<HoldRequest>) -> Answer<HoldResponse> {
        self.daemon(&request, false).hold(request).await
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> Answer<ReleaseResponse> {
        self.daemon(&request, false).release(request).await
    }

    async fn inject_fault(
        &self,
        request: Request<InjectFaultRequest>,
    ) -> Answer<InjectFaultResponse> {
        self.daemon(&request, false).inject_fault(request).await
    }
}
