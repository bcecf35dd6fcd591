//! The bearer token. Only its hash is kept, so nothing can print it.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use http::{HeaderMap, header::AUTHORIZATION};

use crate::error::{Error, Result};

/// `None` if the daemon asks for no token.
pub struct Token(Option<blake3::Hash>);

impl Token {
    pub fn read(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self(None)) };
        let name = path.display();
        let file = fs::read(path).with_context(|| format!("cannot read --token-file {name}"))?;
        let token = file.trim_ascii();
        let valid = !token.is_empty() && token.iter().all(u8::is_ascii_graphic);
        ensure!(valid, "--token-file {name} must hold one word of printable ASCII");
        Ok(Self(Some(blake3::hash(token))))
    }

    pub fn check(&self, presented: &[u8]) -> Result<()> {
        // BLAKE3 hashes compare in constant time, and hide the token's length.
        let valid = self.0.is_none_or(|token| token == blake3::hash(presented));
        if valid { Ok(()) } else { Err(Error::Unauthenticated) }
    }

    pub fn check_headers(&self, headers: &HeaderMap) -> Result<()> {
        let parts =
            headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
        let bearer = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
        self.check(bearer.map_or(&[], |(_, token)| token.trim_ascii()))
    }
}
