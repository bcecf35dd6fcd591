//! Why a worker stops.

use std::io;

use raycastd_backend::Error;

#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error(transparent)]
    Device(#[from] Error),
    #[error(transparent)]
    Link(#[from] io::Error),
}
