//! Sets up the log, and the export of traces by the standard `OTEL_*` settings.

use std::io::IsTerminal;

use anyhow::Context;
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::EnvFilter;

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
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    pub fn start(service: &str, settings: &LogSettings) -> anyhow::Result<Self> {
        start_log(settings)?;
        let provider = exporting_provider(service).context("OTEL_EXPORTER_OTLP_*: cannot export traces")?;
        if let Some(provider) = &provider {
            crate::trace::export_through(provider);
        }
        Ok(Self(provider))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            let _ = provider.shutdown_with_timeout(std::time::Duration::from_secs(2));
        }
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

fn exporting_provider(service: &str) -> anyhow::Result<Option<SdkTracerProvider>> {
    let setting = |name| std::env::var(name).unwrap_or_default().trim().to_lowercase();
    let asked = setting("OTEL_TRACES_EXPORTER") == "otlp"
        || !(setting("OTEL_EXPORTER_OTLP_ENDPOINT") + &setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")).is_empty();
    if !asked || setting("OTEL_SDK_DISABLED") == "true" || setting("OTEL_TRACES_EXPORTER") == "none" {
        return Ok(None);
    }
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if setting("OTEL_SERVICE_NAME").is_empty() && !setting("OTEL_RESOURCE_ATTRIBUTES").contains("service.name=") {
        resource = resource.with_service_name(service.to_owned());
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().build()?;
    Ok(Some(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build()))
}
