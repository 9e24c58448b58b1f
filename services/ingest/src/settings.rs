use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use setline_domain::event::PayloadLimits;

#[derive(Clone, clap::Args)]
pub struct IngestSettings {
    /// The first API key. It seeds an empty database only
    #[arg(long, env = "SETLINE_OWNER_KEY", hide_env_values = true)]
    pub owner_key: Option<String>,
    /// Where people reach this server, for portal links and the links in mail; by default SETLINE_LISTEN
    #[arg(long, env = "SETLINE_PUBLIC_URL", value_parser = base_url)]
    pub public_url: Option<String>,
    /// Where the UI links to for a trace, with {traceId} in place of its id
    #[arg(long, env = "SETLINE_TRACE_URL", value_parser = trace_url)]
    pub trace_url: Option<String>,
    /// How long history is kept; unset, nothing is ever deleted
    #[arg(long = "retention-days", env = "SETLINE_RETENTION_DAYS", value_name = "DAYS", value_parser = days)]
    pub retention: Option<Duration>,
    /// The largest payload
    #[arg(long, env = "SETLINE_MAX_PAYLOAD_BYTES", default_value_t = 2 << 20, value_parser = up_to(128 << 20))]
    pub max_payload_bytes: usize,
    /// The largest request or AMQP message
    #[arg(long, env = "SETLINE_MAX_REQUEST_BYTES", default_value_t = 16 << 20, value_parser = up_to(256 << 20))]
    pub max_request_bytes: usize,
    /// The most events in one batch
    #[arg(long, env = "SETLINE_MAX_BATCH", default_value_t = 1_000, value_parser = up_to(10_000))]
    pub max_batch: usize,
    /// The deepest that a payload may nest
    #[arg(long, env = "SETLINE_MAX_NESTING", default_value_t = 128, value_parser = up_to(10_000))]
    pub max_nesting: usize,
}

impl IngestSettings {
    pub fn payload_limits(&self) -> PayloadLimits {
        PayloadLimits { bytes: self.max_payload_bytes, nesting: self.max_nesting }
    }
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

fn days(text: &str) -> Result<Duration, &'static str> {
    let days = text.trim().parse::<f64>().ok().filter(|days| (1.0 / 86_400.0..=36_500.0).contains(days));
    days.map(|days| Duration::from_secs_f64(days * 86_400.0))
        .ok_or("must be a number of days above 0; leave it unset to keep everything")
}

fn trace_url(text: &str) -> Result<String, &'static str> {
    let is_link = url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    let template = (is_link && text.contains("{traceId}")).then(|| text.trim().to_owned());
    template.ok_or("must be like https://traces.example.com/trace/{traceId}")
}

fn base_url(text: &str) -> Result<String, &'static str> {
    let url =
        url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
    url.map(|url| url.as_str().trim_end_matches('/').to_owned()).ok_or("must be like https://hooks.example.com")
}
