//! Sets up the log, and the export of traces by the standard `OTEL_*` settings.

use std::io::IsTerminal;

use anyhow::Context;
use tracing_subscriber::EnvFilter;

use crate::metrics::METRICS;
use crate::trace::export;

#[derive(Clone, Debug, clap::Args)]
pub struct LogSettings {
    /// What to log: error, warn, info or debug, or directives such as `info,setline_dispatcher=debug`
    #[arg(long, env = "SETLINE_LOG", default_value = "info")]
    pub log: String,
    /// By default text on a terminal, and JSON elsewhere
    #[arg(long, env = "SETLINE_LOG_FORMAT", ignore_case = true)]
    pub log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

/// Sends the last spans when dropped.
pub struct Telemetry(());

impl Telemetry {
    /// `service` is `setline-ingest` or `setline-dispatcher`, or `setline` for a process that is both.
    pub fn start(service: &'static str, settings: &LogSettings) -> anyhow::Result<Self> {
        start_log(settings)?;
        METRICS.identify(service.trim_start_matches("setline-"));
        export::start(service)?;
        Ok(Self(()))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        export::stop();
    }
}

fn start_log(settings: &LogSettings) -> anyhow::Result<()> {
    // These libraries repeat what we log ourselves, and at their lower levels they print credentials.
    let quiet = "lapin=off,amq_protocol=off,amq_protocol_tcp=off,sqlx=error,hyper=warn,hyper_util=warn,h2=warn";
    let wanted = settings.log.replace(' ', "").to_lowercase();
    for directive in wanted.split(',').filter(|directive| !directive.contains('=')) {
        directive.parse::<tracing::level_filters::LevelFilter>().context("SETLINE_LOG")?;
    }
    let filter = EnvFilter::try_new(format!("{wanted},{quiet}")).context("SETLINE_LOG")?;
    let terminal = std::io::stderr().is_terminal();
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match settings.log_format.unwrap_or(if terminal { LogFormat::Text } else { LogFormat::Json }) {
        LogFormat::Json => log.json().flatten_event(true).init(),
        LogFormat::Text => log.with_ansi(terminal).with_target(false).init(),
    }
    Ok(())
}
