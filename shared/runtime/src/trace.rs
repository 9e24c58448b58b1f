//! Spans. Batching separates a message from the task that took it in, so a span's parent is
//! always given outright, as a W3C `traceparent`.

pub(crate) mod export;
mod sampler;

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

pub use opentelemetry::trace::SpanKind;
use opentelemetry::trace::{SpanContext, SpanId, Status, TraceFlags, TraceId, TraceState};
use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, SpanData, SpanProcessor};

use self::export::EXPORT;

/// Ends when dropped. One that is not exported still has ids, for logs and receivers.
pub struct Span {
    name: Cow<'static, str>,
    kind: SpanKind,
    trace: TraceId,
    id: SpanId,
    parent: SpanId,
    /// What the next in line is told.
    sampled: bool,
    started: SystemTime,
    record: Option<Box<Record>>,
}

/// What only an exported span has.
#[derive(Default)]
struct Record {
    attributes: Vec<KeyValue>,
    status: Status,
    ended: Option<SystemTime>,
}

impl Span {
    /// A `traceparent` that is not valid starts a new trace.
    pub fn start(name: impl Into<Cow<'static, str>>, kind: SpanKind, traceparent: Option<&str>) -> Self {
        let (name, parent, ids) = (name.into(), traceparent.and_then(parse), RandomIdGenerator::default());
        let trace = parent.as_ref().map_or_else(|| ids.new_trace_id(), SpanContext::trace_id);
        let taken = EXPORT.get().map(|export| export.sampler.takes(parent.as_ref(), trace, &name, &kind));
        Self {
            name,
            kind,
            trace,
            id: ids.new_span_id(),
            parent: parent.as_ref().map_or(SpanId::INVALID, SpanContext::span_id),
            sampled: taken.unwrap_or_else(|| parent.is_some_and(|parent| parent.is_sampled())),
            started: SystemTime::now(),
            record: (taken == Some(true)).then(Box::default),
        }
    }

    /// Asks for the span to be exported even if its trace was not sampled. What was set before is lost.
    pub fn keep(&mut self) {
        if self.record.is_none() && EXPORT.get().is_some_and(|export| export.sampler.takes_notable()) {
            (self.sampled, self.record) = (true, Some(Box::default()));
        }
    }

    /// A span beside this one, for a wait that ended when this one began.
    pub fn wait_before(&self, name: &'static str, wait: Duration) -> Self {
        let record = || Box::new(Record { ended: Some(self.started), ..Record::default() });
        Self {
            name: name.into(),
            kind: SpanKind::Internal,
            id: RandomIdGenerator::default().new_span_id(),
            started: self.started - wait,
            // A trace has only one root.
            record: (self.is_exported() && self.parent != SpanId::INVALID).then(record),
            ..*self
        }
    }

    pub fn is_exported(&self) -> bool {
        self.record.is_some()
    }

    /// `value` is worked out only if the span will be exported.
    pub fn set<V: Into<Value>>(&mut self, key: &'static str, value: impl FnOnce() -> V) {
        if let Some(record) = &mut self.record {
            record.attributes.push(KeyValue::new(key, value()));
        }
    }

    /// Names the server of `url`. The path and query may be secrets, and are left out.
    pub fn set_server(&mut self, url: &str) {
        if let Some(url) = self.record.as_ref().and_then(|_| reqwest::Url::parse(url).ok()) {
            self.set("url.full", || url.origin().ascii_serialization());
            self.set("server.address", || url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned());
            self.set("server.port", || i64::from(url.port_or_known_default().unwrap_or_default()));
        }
    }

    /// `kind` is a status code or a word of ours, never text from outside.
    pub fn fail(&mut self, kind: impl Into<Cow<'static, str>>) {
        if let Some(record) = &mut self.record {
            let kind = kind.into();
            record.status = Status::error(kind.clone());
            record.attributes.push(KeyValue::new("error.type", kind));
        }
    }

    pub fn trace_id(&self) -> String {
        self.trace.to_string()
    }

    pub fn traceparent(&self) -> String {
        format!("00-{}-{}-{:02x}", self.trace, self.id, u8::from(self.sampled))
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        let Some((record, export)) = self.record.take().zip(EXPORT.get()) else { return };
        export.queue.on_end(SpanData {
            span_context: SpanContext::new(self.trace, self.id, TraceFlags::SAMPLED, false, TraceState::NONE),
            parent_span_id: self.parent,
            parent_span_is_remote: self.parent != SpanId::INVALID,
            span_kind: self.kind.clone(),
            name: std::mem::take(&mut self.name),
            start_time: self.started,
            end_time: record.ended.unwrap_or_else(SystemTime::now),
            attributes: record.attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: record.status,
            instrumentation_scope: export.scope.clone(),
        });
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
