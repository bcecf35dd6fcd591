//! Which failures are worth another attempt, and what to do before it.

use std::{
    error::Error as _,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use raycastd_proto::{MISSING_REGION, framing::CUT_SHORT};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::{Content, Session, pool::Lease};
use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Geometry may go missing a few times in a row by chance, through restarts and releases in
/// flight. This often, the uploads must be going elsewhere.
const MAX_RESTORES: u32 = 8;

/// Why one attempt failed.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The connection broke, or its daemon cannot work: try a new one, after at least the pause.
    Broken(Error, Duration),
    /// The daemon is full: try again after at least the pause.
    Busy(Error, Duration),
    /// The daemon lacks geometry, or these shared regions, and has not started on the call.
    Missing {
        geometry: bool,
        regions: Vec<String>,
    },
    Fatal(Error),
}

impl Failure {
    pub fn broken(message: String) -> Self {
        Self::Broken(Error::Unavailable(message), Duration::ZERO)
    }

    pub fn into_error(self) -> Error {
        match self {
            Self::Broken(error, _) | Self::Busy(error, _) | Self::Fatal(error) => error,
            Self::Missing { geometry: true, .. } => Error::Misrouted,
            Self::Missing { .. } => Error::Unavailable("the daemon lost the shared memory".into()),
        }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        if status.code() == Code::NotFound {
            let missing = status.get_details_precondition_failure().into_iter();
            let (regions, ids): (Vec<_>, Vec<_>) = missing
                .flat_map(|details| details.violations)
                .partition(|violation| violation.r#type == MISSING_REGION);
            return Self::Missing {
                geometry: !ids.is_empty() || regions.is_empty(),
                regions: regions.into_iter().map(|violation| violation.subject).collect(),
            };
        }
        let pause =
            status.get_details_retry_info().map(|info| info.retry_delay.unwrap_or_default());
        // tonic reports a broken stream under several codes, and one cut short without a source.
        let in_transit = status.source().is_some()
            || ["h2 protocol error", CUT_SHORT].iter().any(|s| status.message().starts_with(s));
        // And it reports a proxy's error page as a garbled message.
        let no_backend = (502..=504)
            .any(|code| status.message().contains(&format!("response with status: {code}")));
        match (Error::from_status(&status), pause) {
            (error, _) if no_backend => Self::broken(format!("a proxy has no daemon: {error}")),
            (error, _) if in_transit => Self::broken(format!("the connection broke: {error}")),
            (error @ Error::Unavailable(_), pause) => {
                Self::Broken(error, pause.unwrap_or_default())
            }
            (error, Some(pause)) => Self::Busy(error, pause),
            (error, None) => Self::Fatal(error),
        }
    }
}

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
}

impl<'a> Attempts<'a> {
    pub(super) fn new(session: &'a Session, content: Option<&'a Content>) -> Self {
        Self {
            session,
            content,
            restored: None,
            restores: 0,
            lane: None,
            first_failure: None,
            pause: FIRST_PAUSE,
        }
    }

    pub fn starting_on(self, lane: Option<usize>) -> Self {
        Self { lane, ..self }
    }

    /// The connection for the next attempt.
    pub async fn connection(&mut self) -> Result<Lease<'a>> {
        if let Some(connection) = self.restored.take() {
            return Ok(connection);
        }
        loop {
            match self.session.pool.lease(self.lane.take()).await {
                Ok(connection) => return Ok(connection),
                Err(failure) => self.back_off(failure).await?,
            }
        }
    }

    /// Prepares the next attempt, or gives up.
    pub async fn recover(&mut self, connection: Lease<'a>, mut failure: Failure) -> Result<()> {
        while let (Failure::Missing { geometry: true, .. }, Some(content)) =
            (&failure, self.content)
        {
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
        if matches!(failure, Failure::Broken(..)) {
            self.restores = 0;
            connection.discard();
        } else {
            drop(connection);
        }
        self.back_off(failure).await
    }

    async fn back_off(&mut self, failure: Failure) -> Result<()> {
        let least = match failure {
            Failure::Broken(_, least) | Failure::Busy(_, least) => least,
            Failure::Missing { .. } => Duration::ZERO,
            Failure::Fatal(error) => return Err(error),
        };
        let target = &self.session.target;
        if target.ended.load(Ordering::Relaxed) {
            return Err(Error::Unavailable("the private daemon has ended".into()));
        }
        let waited = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        if waited >= target.options.patience {
            return Err(failure.into_error());
        }
        // The jitter keeps clients that failed together from coming back together.
        let pause = self.pause.mul_f64(rand::random_range(0.5..1.0)).max(least);
        tokio::time::sleep(pause.min(target.options.patience - waited)).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}
