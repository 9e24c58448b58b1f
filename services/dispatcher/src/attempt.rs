//! One try at one message.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use setline_domain::Timestamp;
use setline_domain::event::Event;
use setline_domain::history::Attempt;
use setline_domain::report::{Fate, Report, Verdict};
use setline_runtime::metrics::METRICS;
use setline_runtime::trace::{Span, SpanKind};
use setline_store::outbox::Outcome;
use setline_transport::Letter;

use crate::Dispatcher;
use crate::lane::Job;

pub async fn run(dispatcher: Arc<Dispatcher>, job: Job, event: Arc<Event>) {
    dispatcher.clock.sleep_until(job.start_at).await;
    let started_at = dispatcher.clock.now();
    // This process may have been frozen since the job was admitted.
    if !dispatcher.lanes.lock().may_start(job.route.channel.id, started_at) {
        return dispatcher.with_lanes(|lanes, now| lanes.give_up(job, now));
    }

    let mut span = Span::start("deliver", SpanKind::Client, event.traceparent.as_deref());
    let report = send(&job, &event, &span).await;
    let now = dispatcher.clock.now();
    let attempt = Attempt::of(&report, job.waiting.attempts + 1, started_at, now, span.trace_id());
    let fate = report.fate(&job.route.policy.retry, attempt.number - job.waiting.round_start, now);
    observe(&mut span, &job, &event, &report, &attempt, fate.as_ref(), now);

    let outcome = fate.map(|fate| Outcome { message: job.waiting.message_id, attempt, fate });
    dispatcher.with_lanes(|lanes, now| lanes.finish(job, &event.event_type, &report, outcome, now));
    dispatcher.wake_recorder.notify_one();
}

async fn send(job: &Job, event: &Event, span: &Span) -> Report {
    let outlet = match &job.route.outlet {
        Ok(_) if event.erased => return Report::failure(Verdict::Hopeless, "the payload was erased"),
        Ok(outlet) => outlet,
        Err(cause) => {
            return Report { hold: Some(Duration::from_secs(5)), ..Report::failure(Verdict::Deferred, cause) };
        }
    };
    let letter = Letter {
        id: job.waiting.message_id,
        event,
        user: &job.route.channel.user_name,
        traceparent: &span.traceparent(),
    };
    let sent = AssertUnwindSafe(outlet.send(&letter)).catch_unwind().await;
    sent.unwrap_or_else(|_| Report::failure(Verdict::Failed, "Setline failed while sending; its log has the cause"))
}

fn observe(
    span: &mut Span,
    job: &Job,
    event: &Event,
    report: &Report,
    attempt: &Attempt,
    fate: Option<&Fate>,
    now: Timestamp,
) {
    let (channel, message) = (&job.route.channel, job.waiting.message_id);
    let kind = job.route.outlet.as_ref().map_or("unknown", |outlet| outlet.traits.name);
    let outcome = match fate {
        Some(Fate::Delivered) => "delivered",
        Some(Fate::RetryAt(_)) => "retry",
        Some(Fate::Dead(_)) => "dead",
        None => "deferred",
    };

    span.set("setline.service.id", || channel.service_id.to_string());
    span.set("setline.user.id", || channel.user_id.to_string());
    span.set("setline.channel.id", || channel.id.to_string());
    span.set("setline.channel.type", || kind);
    span.set("setline.event.id", || event.id.to_string());
    span.set("setline.event.type", || event.event_type.clone());
    span.set("setline.message.id", || message.to_string());
    span.set("setline.attempt", || i64::from(attempt.number));
    span.set("setline.outcome", || outcome);
    span.set("setline.wait_ms", || (attempt.started_at - job.waiting.due).num_milliseconds());
    if let Some(status) = report.status {
        span.set("setline.status", || i64::from(status));
    }

    METRICS.attempts.get_or_create(&[("type", kind), ("outcome", outcome)]).inc();
    METRICS.attempt_seconds.observe((now - attempt.started_at).as_seconds_f64(), span);
    let (trace_id, number) = (attempt.trace_id.as_deref(), attempt.number);
    if let Some(error) = &report.error {
        span.fail(report.verdict.as_str());
        tracing::info!(message_id = %message, channel = %channel.id, attempt = number, outcome, error, trace_id, "attempt failed");
    } else {
        tracing::debug!(message_id = %message, channel = %channel.id, attempt = number, outcome, trace_id, "attempt ended");
    }
    if report.verdict == Verdict::Delivered && number == 1 {
        METRICS.delivery_seconds.observe((now - event.created_at).as_seconds_f64(), span);
    }
}
