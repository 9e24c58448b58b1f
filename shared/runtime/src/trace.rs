//! Spans. Batching separates a message from the task that took it in, so a span's parent is
//! always given outright, as a W3C `traceparent`.

use std::borrow::Cow;
use std::sync::OnceLock;

pub use opentelemetry::trace::SpanKind;
use opentelemetry::trace::{
    Span as _, SpanContext, SpanId, Status, TraceContextExt, TraceFlags, TraceId, TraceState, Tracer, TracerProvider,
};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, SdkTracer, SdkTracerProvider};

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

pub(crate) fn export_through(provider: &SdkTracerProvider) {
    let _ = TRACER.set(provider.tracer("setline"));
}

/// Ends when dropped. With no collector set it still has ids, for logs and receivers.
pub struct Span {
    context: SpanContext,
    exported: Option<Box<opentelemetry_sdk::trace::Span>>,
}

impl Span {
    /// A `traceparent` that is not valid starts a new trace.
    pub fn start(name: impl Into<Cow<'static, str>>, kind: SpanKind, traceparent: Option<&str>) -> Self {
        let parent = traceparent.and_then(parse);
        let Some(tracer) = TRACER.get() else {
            let ids = RandomIdGenerator::default();
            let (trace, flags) =
                parent.map_or_else(|| (ids.new_trace_id(), TraceFlags::default()), |p| (p.trace_id(), p.trace_flags()));
            return Self {
                context: SpanContext::new(trace, ids.new_span_id(), flags, false, TraceState::NONE),
                exported: None,
            };
        };
        let parent = parent.map_or_else(Context::new, |parent| Context::new().with_remote_span_context(parent));
        let span = tracer.span_builder(name).with_kind(kind).start_with_context(tracer, &parent);
        Self { context: span.span_context().clone(), exported: span.is_recording().then(|| Box::new(span)) }
    }

    pub fn is_exported(&self) -> bool {
        self.exported.is_some()
    }

    /// `value` is worked out only if the span will be exported.
    pub fn set<V: Into<Value>>(&mut self, key: &'static str, value: impl FnOnce() -> V) {
        if let Some(span) = &mut self.exported {
            span.set_attribute(KeyValue::new(key, value()));
        }
    }

    /// `kind` is a word of ours, never text from outside.
    pub fn fail(&mut self, kind: &'static str) {
        self.set("error.type", || kind);
        if let Some(span) = &mut self.exported {
            span.set_status(Status::error(kind));
        }
    }

    pub fn trace_id(&self) -> String {
        self.context.trace_id().to_string()
    }

    pub fn traceparent(&self) -> String {
        format!("00-{}-{}-{:02x}", self.context.trace_id(), self.context.span_id(), self.context.trace_flags())
    }
}

fn parse(traceparent: &str) -> Option<SpanContext> {
    let mut parts = traceparent.trim().split('-');
    let mut hex = |digits: usize| {
        parts.next().filter(|part| part.len() == digits).and_then(|part| u128::from_str_radix(part, 16).ok())
    };
    let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    let flags = TraceFlags::new(flags as u8) & TraceFlags::SAMPLED;
    let context = SpanContext::new(TraceId::from(trace), SpanId::from(span as u64), flags, true, TraceState::NONE);
    (version != 0xff && context.is_valid()).then_some(context)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_continues_a_valid_trace_and_replaces_an_invalid_one() {
        let trace = "0af7651916cd43dd8448eb211c80319c";
        let child = Span::start("x", SpanKind::Client, Some(&format!("00-{trace}-b7ad6b7169203331-01"))).traceparent();
        assert!(
            child.starts_with(&format!("00-{trace}-")) && child.ends_with("-01") && !child.contains("b7ad6b7169203331")
        );
        for bad in [format!("00-{trace}-0000000000000000-01"), format!("00-{trace}"), "é".repeat(55)] {
            assert_ne!(Span::start("x", SpanKind::Client, Some(&bad)).trace_id(), trace);
        }
    }
}
