//! The client: where a daemon is, and this process's session with it.

use std::{fmt, process::Command, sync::Arc};

use bytemuck::Pod;
use raycastd_proto::wire::{GetStatusRequest, InjectFaultRequest};

use crate::{
    Call, DeviceMemory, Error, Exported, Options, Result, SharedBuffer, Status,
    call::on_runtime,
    daemon_command,
    local::PrivateDaemon,
    net::{Failure, Session, Target},
    process::PerProcess,
};

/// A daemon, or a pool of them. Clones share their connections.
///
/// In a forked child a client makes connections and holds of its own, and leaves the parent's
/// alone.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    target: Arc<Target>,
    sessions: PerProcess<Arc<Session>>,
    /// After the sessions, so that their connections close before it stops.
    _daemon: Option<PrivateDaemon>,
}

impl Client {
    /// Connects to `HOST:PORT`, `https://HOST:PORT` or `unix:PATH`, and fails at once if no daemon
    /// answers. Connections spread over every address of the host, and over several `HOST:PORT`
    /// joined by commas.
    pub fn connect(address: &str) -> Call<'_, Self> {
        Self::connect_with(address, Options::default())
    }

    /// As [`connect`](Self::connect), with a token, TLS or other options. Given a
    /// [`patience`](Options::patience), it waits that long for a daemon to answer.
    pub fn connect_with(address: &str, options: Options) -> Call<'_, Self> {
        Call::new(move |_| async move { Self::open(Target::new(address, options)?, None).await })
    }

    /// Starts a private daemon. It stops when the client and all its handles are gone, or when
    /// this process ends in any way.
    pub fn local() -> Call<'static, Self> {
        Self::local_with(daemon_command(), Options::default())
    }

    /// As [`local`](Self::local), running `command`, which may carry flags such as `--device`.
    pub fn local_with(command: Command, options: Options) -> Call<'static, Self> {
        Call::new(|_| async {
            let daemon = PrivateDaemon::start(command).await?;
            let mut target = Target::new(&daemon.address, options)?;
            target.ended = daemon.ended.clone();
            Self::open(target, Some(daemon)).await
        })
    }

    async fn open(target: Target, daemon: Option<PrivateDaemon>) -> Result<Self> {
        let inner =
            Inner { target: Arc::new(target), sessions: PerProcess::new(), _daemon: daemon };
        let client = Self(Arc::new(inner));
        let session = client.session();
        on_runtime(session.pool.home, async move {
            match session.target.options.waits_to_connect {
                true => session.attempts(None).connection().await.map(drop),
                false => session.pool.lease(None).await.map(drop).map_err(Failure::into_error),
            }
        })
        .await?;
        Ok(client)
    }

    /// An address at which another process can [`connect`](Self::connect) to the same daemon.
    pub fn address(&self) -> &str {
        &self.0.target.address
    }

    /// The device, limits and counters of the daemon, or of one daemon in a pool.
    pub fn status(&self) -> Call<'_, Status> {
        Call::new(|_| {
            let session = self.session();
            on_runtime(session.pool.home, async move {
                let mut attempts = session.attempts(None);
                loop {
                    let connection = attempts.connection().await?;
                    match connection.unary("GetStatus", [GetStatusRequest {}]).await {
                        Ok(status) => return Ok(status),
                        Err(failure) => attempts.recover(connection, failure).await?,
                    }
                }
            })
        })
    }

    /// Breaks the worker of a daemon that runs with `--allow-faults`. `fault` is as for the
    /// daemon's `--inject`, such as `lost` or `kill`. This call is never retried.
    pub fn inject_fault(&self, fault: &str) -> Call<'_, ()> {
        let request = InjectFaultRequest { fault: fault.to_owned() };
        Call::new(|_| {
            let session = self.session();
            on_runtime(session.pool.home, async move {
                let connection = session.attempts(None).connection().await?;
                connection.unary("InjectFault", [request]).await.map_err(Failure::into_error)
            })
        })
    }

    /// A zeroed array that the GPU reads and writes in place, where the daemon shares memory with
    /// this client. Elsewhere it is ordinary memory.
    pub fn buffer<T: Pod + Send>(&self, length: usize) -> Call<'_, SharedBuffer<T>> {
        Call::new(move |_| async move { SharedBuffer::new(&self.session(), length).await })
    }

    /// Lets the daemon use memory of its own GPU, which it reaches through a Unix socket. The
    /// [`status`](Self::status) gives that device's UUID.
    pub fn share(&self, exported: Exported) -> Call<'_, DeviceMemory> {
        Call::new(|_| async {
            let session = self.session();
            let problem = "device memory is shared only over a Unix socket, with shared memory on";
            let memory = session.memory.as_ref().ok_or_else(|| Error::Invalid(problem.into()))?;
            let memory = DeviceMemory::new(memory, exported);
            memory.0.attach().await.map_err(|status| Failure::from(status).into_error())?;
            Ok(memory)
        })
    }

    /// Whether it is set up to share memory, whatever the daemon's device.
    #[doc(hidden)]
    pub fn can_share(&self) -> bool {
        self.0.target.memory_socket().is_some()
    }

    pub(crate) fn session(&self) -> Arc<Session> {
        self.0.sessions.get_or_init(|| Arc::new(Session::new(self.0.target.clone()))).clone()
    }

    /// The session, unless this is a forked child that has not used the client.
    pub(crate) fn existing_session(&self) -> Option<&Arc<Session>> {
        self.0.sessions.get()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Client").field(&self.address()).finish()
    }
}
