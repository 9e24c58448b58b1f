//! The way to the collector. Spans wait in a bounded queue for a thread of their own, and are
//! dropped when it is full, so a slow or missing collector delays nothing.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::WithTonicConfig;
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchSpanProcessor, Config, SpanData, SpanExporter, SpanProcessor};

use super::sampler::Sampler;
use crate::metrics::METRICS;

const FLUSH_LIMIT: Duration = Duration::from_secs(2);
const SAMPLERS: [&str; 3] = ["always_on", "always_off", "traceidratio"];

pub(super) static EXPORT: OnceLock<Export> = OnceLock::new();

/// The SDK's tracer is left out, because it cannot take back a decision not to sample.
pub(super) struct Export {
    pub sampler: Sampler,
    pub scope: InstrumentationScope,
    pub queue: BatchSpanProcessor,
}

/// Does nothing unless the `OTEL_*` settings name a collector.
pub(crate) fn start(service: &str) -> Result<()> {
    let wanted = match setting("OTEL_TRACES_EXPORTER").as_str() {
        "" => !otlp_setting("ENDPOINT").is_empty(),
        "otlp" => true,
        "none" => false,
        _ => bail!("OTEL_TRACES_EXPORTER: must be otlp or none"),
    };
    if wanted && setting("OTEL_SDK_DISABLED") != "true" {
        let sampler = sampler()?;
        let mut queue = BatchSpanProcessor::builder(Watched { exporter: exporter()?, failing: false.into() }).build();
        queue.set_resource(&resource(service));
        let scope = InstrumentationScope::builder("setline").with_version(env!("CARGO_PKG_VERSION")).build();
        let _ = EXPORT.set(Export { sampler, scope, queue });
    }
    Ok(())
}

/// Sends the last spans.
pub(crate) fn stop() {
    if let Some(export) = EXPORT.get() {
        let _ = export.queue.shutdown_with_timeout(FLUSH_LIMIT);
    }
}

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_default().trim().to_lowercase()
}

/// The setting for traces, or else the one for all signals.
fn otlp_setting(name: &str) -> String {
    let own = setting(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
    if own.is_empty() { setting(&format!("OTEL_EXPORTER_OTLP_{name}")) } else { own }
}

/// The SDK would answer a misspelt sampler by tracing everything.
fn sampler() -> Result<Sampler> {
    let name = std::env::var("OTEL_TRACES_SAMPLER").unwrap_or_default();
    if name.is_empty() {
        return Ok(Sampler::rationed());
    }
    let known = SAMPLERS.contains(&name.strip_prefix("parentbased_").unwrap_or(&name));
    ensure!(known, "OTEL_TRACES_SAMPLER: must be one of {}, with or without parentbased_", SAMPLERS.join(", "));
    Ok(Sampler::Standard(Config::default().sampler))
}

fn exporter() -> Result<opentelemetry_otlp::SpanExporter> {
    for name in ["CERTIFICATE", "CLIENT_CERTIFICATE"] {
        let advice = "is not supported; SSL_CERT_FILE names an authority to trust";
        ensure!(otlp_setting(name).is_empty(), "OTEL_EXPORTER_OTLP_{name} {advice}");
    }
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let built = match otlp_setting("PROTOCOL").as_str() {
        "" | "http/protobuf" => builder.with_http().build(),
        // Left to itself, the exporter trusts no authority at all.
        "grpc" => builder.with_tonic().with_tls_config(ClientTlsConfig::new().with_native_roots()).build(),
        _ => bail!("OTEL_EXPORTER_OTLP_PROTOCOL: must be http/protobuf or grpc"),
    };
    built.map_err(|error| anyhow::anyhow!("OTEL_EXPORTER_OTLP_*: {error}"))
}

fn resource(service: &str) -> Resource {
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if setting("OTEL_SERVICE_NAME").is_empty() && !setting("OTEL_RESOURCE_ATTRIBUTES").contains("service.name=") {
        resource = resource.with_service_name(service.to_owned());
    }
    resource.build()
}

/// Counts what is sent and lost, and logs an outage once instead of once for each batch.
#[derive(Debug)]
struct Watched {
    exporter: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len() as u64;
        let sent = self.exporter.export(batch).await;
        METRICS.spans.get_or_create(&[("outcome", if sent.is_ok() { "sent" } else { "lost" })]).inc_by(spans);
        match (self.failing.swap(sent.is_err(), Ordering::Relaxed), sent) {
            (false, Err(error)) => tracing::warn!(cause = %error, "the collector takes no spans; delivery goes on"),
            (true, Ok(())) => tracing::info!("the collector takes spans again"),
            _ => {}
        }
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
