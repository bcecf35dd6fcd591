//! The log, on stderr. Text from callers is logged with `?`, which escapes it.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use tracing_subscriber::EnvFilter;

#[derive(Args, Clone, Debug)]
pub struct Logging {
    /// The form of log lines
    #[arg(long, env = "RAYCASTD_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// error, warn, info, or a filter such as info,raycastd=debug, which logs every call
    #[arg(long, env = "RAYCASTD_LOG_LEVEL", value_name = "FILTER", default_value = "info")]
    log_level: String,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self) -> Result<()> {
        let filter = EnvFilter::try_new(&self.log_level).context("--log-level")?;
        let log = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(io::stderr)
            .log_internal_errors(false);
        match self.log_format {
            Format::Text => log.with_target(false).with_ansi(io::stderr().is_terminal()).init(),
            Format::Json => log.json().flatten_event(true).with_span_list(false).init(),
        }
        Ok(())
    }

    /// The flags that make a worker log the same way.
    pub fn flags(&self) -> [String; 2] {
        let format = match self.log_format {
            Format::Text => "text",
            Format::Json => "json",
        };
        [format!("--log-format={format}"), format!("--log-level={}", self.log_level)]
    }
}
