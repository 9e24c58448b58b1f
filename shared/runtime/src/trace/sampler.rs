//! Which spans are exported.
//!
//! The default is all of them, up to a rate. A quiet installation so has the trace of every message,
//! and a busy one pays a fixed price. A ratio could give only one of the two.

use std::time::{Duration, Instant};

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, SpanKind, TraceContextExt, TraceId};
use opentelemetry_sdk::trace::{SamplingDecision, ShouldSample};
use parking_lot::Mutex;

const NEW_TRACES_A_SECOND: u32 = 100;
/// Enough for several ingests' traces, each fanned out to a few channels.
const CONTINUED_A_SECOND: u32 = 500;
const NOTABLE_A_SECOND: u32 = 500;
/// How much of an unused rate can be saved up. A whole burst fits the exporter's queue.
const BURST: Duration = Duration::from_secs(2);

pub(crate) enum Sampler {
    /// `OTEL_TRACES_SAMPLER`, followed to the letter.
    Standard(Box<dyn ShouldSample>),
    Rationed {
        new_traces: Ration,
        continued: Ration,
        notable: Ration,
    },
}

impl Sampler {
    pub fn rationed() -> Self {
        Self::Rationed {
            new_traces: Ration::new(NEW_TRACES_A_SECOND),
            continued: Ration::new(CONTINUED_A_SECOND),
            notable: Ration::new(NOTABLE_A_SECOND),
        }
    }

    pub fn takes(&self, parent: Option<&SpanContext>, trace: TraceId, name: &str, kind: &SpanKind) -> bool {
        match (self, parent) {
            (Self::Standard(sampler), _) => {
                let context = parent.map(|parent| Context::new().with_remote_span_context(parent.clone()));
                let result = sampler.should_sample(context.as_ref(), trace, name, kind, &[], &[]);
                result.decision == SamplingDecision::RecordAndSample
            }
            (Self::Rationed { new_traces, .. }, None) => new_traces.take(Instant::now()),
            (Self::Rationed { continued, .. }, Some(parent)) => parent.is_sampled() && continued.take(Instant::now()),
        }
    }

    /// For a span that was passed over, and turned out to be of the kind that operators look for.
    pub fn takes_notable(&self) -> bool {
        matches!(self, Self::Rationed { notable, .. } if notable.take(Instant::now()))
    }
}

pub(crate) struct Ration {
    interval: Duration,
    /// When all that was taken will have been earned.
    paid_off: Mutex<Instant>,
}

impl Ration {
    fn new(per_second: u32) -> Self {
        Self { interval: Duration::from_secs(1) / per_second, paid_off: Mutex::new(Instant::now()) }
    }

    fn take(&self, now: Instant) -> bool {
        let mut paid_off = self.paid_off.lock();
        let available = *paid_off < now + BURST;
        if available {
            *paid_off = now.max(*paid_off) + self.interval;
        }
        available
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ration_gives_a_burst_and_then_its_rate() {
        let (ration, start) = (Ration::new(100), Instant::now());
        let taken_at = |seconds| (0..1_000).filter(|_| ration.take(start + Duration::from_secs(seconds))).count();
        assert_eq!([0, 0, 1, 60].map(taken_at), [200, 0, 100, 200]);
    }
}
