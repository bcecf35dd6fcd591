//! Liveness and readiness. A brief recovery changes neither.

use raycastd_proto::wire::raycaster_server::SERVICE_NAME;
use tokio::sync::watch;
use tonic_health::{ServingStatus, server::HealthReporter};

/// The gRPC health service that reports liveness. The others report readiness.
pub const LIVENESS: &str = "liveness";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// No worker could be started for some time.
    pub device_away: bool,
    /// Killed workers that have not ended. Only restarting the host or the driver may help.
    pub stuck_workers: u32,
    pub draining: bool,
}

impl Health {
    pub fn is_live(self) -> bool {
        self.stuck_workers == 0
    }

    pub fn is_ready(self) -> bool {
        self == Self::default()
    }
}

/// Keeps the gRPC health service up to date.
pub async fn report(mut health: watch::Receiver<Health>, reporter: HealthReporter) {
    loop {
        let now = *health.borrow_and_update();
        let services =
            [("", now.is_ready()), (SERVICE_NAME, now.is_ready()), (LIVENESS, now.is_live())];
        for (service, good) in services {
            let status = if good { ServingStatus::Serving } else { ServingStatus::NotServing };
            reporter.set_service_status(service, status).await;
        }
        if health.changed().await.is_err() {
            return;
        }
    }
}
