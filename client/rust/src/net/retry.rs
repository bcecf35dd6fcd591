//! Which failures are worth another attempt, and what to do before it.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use raycastd_proto::wire::GetStatusResponse;
use tokio::time::timeout;

use super::{Content, Failure, Session, pool::Lease};
use crate::{Error, Result, call::on_runtime, options::LEAST_SILENCE};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Geometry may go missing a few times in a row by chance, through restarts and releases in
/// flight. This often, the uploads must be going elsewhere.
const MAX_RESTORES: u32 = 8;

/// The attempts at one call.
pub(crate) struct Attempts<'a> {
    session: &'a Session,
    /// What the call needs the daemon to have.
    content: Option<&'a Content>,
    /// The connection that has just been given what it lacked.
    restored: Option<Lease<'a>>,
    restores: u32,
    /// The lane for the next attempt, if not the least busy.
    lane: Option<usize>,
    first_failure: Option<Instant>,
    pause: Duration,
    /// Twice the last silence that ended an attempt, so that a congested link gets through in the end.
    allowed_silence: Duration,
}

impl Session {
    /// Starts the attempts at a call that needs the daemon to have `content`.
    pub fn attempts<'a>(&'a self, content: Option<&'a Content>) -> Attempts<'a> {
        let (restored, restores, lane, first_failure) = Default::default();
        Attempts {
            session: self,
            content,
            restored,
            restores,
            lane,
            first_failure,
            pause: FIRST_PAUSE,
            allowed_silence: Duration::ZERO,
        }
    }

    /// The daemon's limits, connecting first if this session never has.
    pub async fn daemon(self: &Arc<Self>) -> Result<Arc<GetStatusResponse>> {
        if let Some(daemon) = self.pool.daemon() {
            return Ok(daemon);
        }
        let session = self.clone();
        on_runtime(self.pool.home, async move {
            Ok(session.attempts(None).connection().await?.daemon.clone())
        })
        .await
    }
}

impl Session {
    /// Refuses `what` if the daemon is of the first release, which would pass over it in silence.
    pub async fn require_worlds(self: &Arc<Self>, what: &str) -> Result<()> {
        let daemon = self.daemon().await?;
        match daemon.limits.unwrap_or_default().worlds {
            0 => Err(Error::Invalid(format!("{what}: the daemon is too old for that"))),
            _ => Ok(()),
        }
    }
}

impl<'a> Attempts<'a> {
    pub fn starting_on(self, lane: Option<usize>) -> Self {
        Self { lane, ..self }
    }

    /// The connection for the next attempt.
    pub async fn connection(&mut self) -> Result<Lease<'a>> {
        if let Some(connection) = self.restored.take() {
            return Ok(connection);
        }
        loop {
            let (began, limit) = (Instant::now(), self.patience_left().max(LEAST_SILENCE));
            let session = self.session;
            let failure = match timeout(limit, session.pool.lease(self.lane.take())).await {
                Ok(Ok(mut connection)) => {
                    connection.allow_silence(self.allowed_silence.min(limit));
                    return Ok(connection);
                }
                Ok(Err(failure)) => failure,
                Err(_) => session.target.unreachable("no answer"),
            };
            self.first_failure.get_or_insert(began);
            self.back_off(failure).await?;
        }
    }

    fn patience_left(&self) -> Duration {
        let waited = self.first_failure.map_or(Duration::ZERO, |first| first.elapsed());
        self.session.target.options.patience.saturating_sub(waited)
    }

    /// How much longer the call may wait, now that this has happened. A silence counts from its start.
    pub fn patience_after(&mut self, failure: &Failure) -> Duration {
        let now = Instant::now();
        let began = if let Failure::Silent(time) = failure { now.checked_sub(*time) } else { None };
        self.first_failure.get_or_insert(began.unwrap_or(now));
        self.patience_left()
    }

    /// Prepares the next attempt, or gives up.
    pub async fn recover(&mut self, connection: Lease<'a>, mut failure: Failure) -> Result<()> {
        while let Some(content) = self.content.filter(|_| failure.lacks_geometry()) {
            self.restores += 1;
            if self.restores > MAX_RESTORES {
                return Err(Error::Misrouted);
            }
            // Chunks miss the same geometry all at once; one uploads, and the others then find it.
            let _one_at_a_time = self.session.restoring.lock().await;
            match Box::pin(content.restore(&connection)).await {
                Ok(()) => {
                    self.restored = Some(connection);
                    return Ok(());
                }
                Err(next) => failure = next,
            }
        }
        if let Failure::Silent(time) = failure {
            self.allowed_silence = (2 * time).min(self.session.target.options.longest_silence());
        }
        if matches!(failure, Failure::Broken(_) | Failure::Silent(_) | Failure::Unavailable(..)) {
            self.restores = 0;
            connection.discard(matches!(failure, Failure::Silent(_)));
        } else {
            drop(connection);
        }
        self.back_off(failure).await
    }

    async fn back_off(&mut self, failure: Failure) -> Result<()> {
        let least = match failure {
            Failure::Unavailable(_, least) | Failure::Busy(_, least) => least,
            Failure::Broken(_) | Failure::Silent(_) | Failure::Missing { .. } => Duration::ZERO,
            Failure::Fatal(error) => return Err(error),
        };
        if self.session.target.ended.load(Ordering::Relaxed) {
            return Err(Error::Unavailable("the private daemon has ended".into()));
        }
        let left = self.patience_after(&failure);
        if left.is_zero() {
            return Err(failure.into_error());
        }
        // The jitter keeps clients that failed together from coming back together.
        let pause = self.pause.mul_f64(rand::random_range(0.5..1.0)).max(least);
        tokio::time::sleep(pause.min(left)).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}
