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

    pub fn check(&self, presented: Option<&[u8]>) -> Result<()> {
        let Some(token) = self.0 else { return Ok(()) };
        Err(Error::Unauthenticated(match presented {
            None => "the daemon needs a bearer token, and none was sent",
            Some([]) => "the bearer token is empty; check the token or its file",
            // BLAKE3 hashes compare in constant time, and hide the token's length.
            Some(presented) if token == blake3::hash(presented) => return Ok(()),
            Some(_) => "the bearer token is wrong",
        }))
    }

    pub fn check_headers(&self, headers: &HeaderMap) -> Result<()> {
        let parts =
            headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(6));
        // With an empty token, a proxy drops the space after the scheme.
        let bearer = parts.filter(|(scheme, rest)| {
            scheme.eq_ignore_ascii_case(b"bearer") && matches!(rest, [] | [b' ', ..])
        });
        self.check(bearer.map(|(_, token)| token.trim_ascii()))
    }
}
