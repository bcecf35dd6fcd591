//! The Rust client of raycastd.
