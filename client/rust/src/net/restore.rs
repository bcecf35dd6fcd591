//! Sending geometry on one connection, for the first time or to a daemon that has lost it.

use std::sync::atomic::Ordering::Relaxed;

use raycastd_proto::wire::{self, HoldRequest};

use super::{
    Connection, Content, Failure,
    messages::{ID_BYTES, Messages},
};
use crate::Error;

const PART_BYTES: u64 = 1 << 20;
/// The missing ids come back in a header, which must stay under a few KiB.
const IDS_PER_HOLD: usize = 32;

impl Content {
    /// Gives the daemon at the end of `connection` whatever it lacks of this geometry. Of one that
    /// is still being uploaded, that is its parts.
    pub(super) async fn restore(&self, connection: &Connection) -> Result<(), Failure> {
        if !self.id.is_empty() && missing(connection, vec![self.id.clone()]).await?.is_empty() {
            return Ok(());
        }
        self.send_with_parts(connection).await
    }

    async fn send_with_parts(&self, connection: &Connection) -> Result<(), Failure> {
        for parts in Vec::from_iter(self.parts()).chunks(IDS_PER_HOLD) {
            let missing =
                missing(connection, parts.iter().map(|part| part.id.clone()).collect()).await?;
            for part in parts.iter().filter(|part| missing.contains(&part.id)) {
                Box::pin(part.send_with_parts(connection)).await?;
            }
        }
        if self.id.is_empty() || self.send(connection, None).await?.id == self.id {
            return Ok(());
        }
        Err(Failure::Fatal(Error::malformed("the same geometry got another id")))
    }

    pub(super) async fn send(
        &self,
        connection: &Connection,
        refit_of: Option<&str>,
    ) -> Result<wire::Geometry, Failure> {
        for region in self.regions() {
            region.attach().await?;
        }
        let part_bytes = (connection.daemon.limits.unwrap_or_default().request_bytes / 2)
            .clamp(ID_BYTES as u64, PART_BYTES) as usize;
        let outcome = match self.messages(refit_of, part_bytes) {
            Messages::Mesh(messages) => connection.unary("UploadMesh", messages).await,
            Messages::Scene(messages) => connection.unary("UploadScene", messages).await,
        };
        match &outcome {
            Ok(_) => self.is_sent.store(true, Relaxed),
            Err(Failure::Missing { regions, .. }) => {
                self.regions().iter().for_each(|region| region.forget(regions))
            }
            Err(_) => {}
        }
        outcome
    }
}

/// Takes a hold on those of `ids` that the daemon has, and returns the others.
async fn missing(connection: &Connection, asked: Vec<String>) -> Result<Vec<String>, Failure> {
    match connection.unary("Hold", [HoldRequest { ids: asked.clone() }]).await {
        Err(Failure::Missing { ids, .. }) => Ok(if ids.is_empty() { asked } else { ids }),
        held => held.map(|()| Vec::new()),
    }
}
