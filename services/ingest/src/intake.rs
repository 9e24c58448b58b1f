//! The AMQP way in. An event is acknowledged only once it is committed, or kept in `setline.rejected`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use futures_util::future::join_all;
use setline_broker::{Broker, Incoming, Intake};
use setline_domain::event::EventInput;
use setline_domain::problem::quoted;
use setline_domain::{Problem, ProblemKind, input};
use setline_runtime::health::Link;
use setline_runtime::task::Backoff;
use setline_runtime::trace::{Span, SpanKind};
use tokio_util::sync::CancellationToken;

use crate::App;
use crate::publish::{self, Draft, Outcome, Source};

pub async fn run(app: Arc<App>, broker: Broker, link: Link, stop: CancellationToken) {
    let mut backoff = Backoff::default();
    // Without a database this replica stays off the queue, so that another can be its active consumer.
    let connect = async || {
        app.store.until_available().await;
        Intake::connect(&broker).await
    };
    while let Some(connected) = stop.run_until_cancelled(connect()).await {
        let ended = async {
            let mut intake = connected?;
            link.up();
            let ended = consume(&app, &mut intake, &stop, &mut backoff).await;
            intake.close().await;
            ended
        };
        if let Err(error) = ended.await {
            link.down(error);
            stop.run_until_cancelled(backoff.wait()).await;
        }
    }
}

async fn consume(app: &App, intake: &mut Intake, stop: &CancellationToken, backoff: &mut Backoff) -> Result<()> {
    while let Some(batch) = stop.run_until_cancelled(intake.next_batch()).await {
        let batch = batch?;
        let outcomes = publish_all(app, &batch).await;
        if let Some(last) = batch.last().filter(|_| outcomes.iter().all(Result::is_ok)) {
            intake.acknowledge_through(last).await?;
        } else {
            settle_each(intake, &batch, outcomes, stop).await?;
        }
        *backoff = Backoff::default();
    }
    Ok(())
}

/// What failed only for now is left for the broker to deliver again, on a new connection.
async fn settle_each(
    intake: &Intake,
    batch: &[Incoming],
    outcomes: Vec<Outcome>,
    stop: &CancellationToken,
) -> Result<()> {
    let (mut rejected, mut postponed) = (Vec::new(), Ok(()));
    for (event, outcome) in batch.iter().zip(outcomes) {
        match outcome {
            Ok(_) => intake.acknowledge(event).await?,
            Err(problem) if problem.is_transient() => postponed = Err(problem),
            Err(problem) => rejected.push((event, problem.to_string())),
        }
    }
    if !rejected.is_empty() {
        tracing::info!(events = rejected.len(), "moving AMQP events to setline.rejected");
        // A broker that is short of memory can make this wait for ever.
        let given_up = async {
            stop.cancelled().await;
            tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        };
        tokio::select! {
            moved = intake.reject(&rejected) => moved?,
            () = given_up => {}
        }
    }
    Ok(postponed?)
}

async fn publish_all(app: &App, batch: &[Incoming]) -> Vec<Outcome> {
    let started = Instant::now();
    let mut spans: Vec<Span> = batch.iter().map(span).collect();
    let mut by_service = BTreeMap::<&str, (Vec<usize>, Vec<_>)>::new();
    for (place, event) in batch.iter().enumerate() {
        let (service, event_type) = event.routing_key().split_once('.').unwrap_or((event.routing_key(), ""));
        let (places, drafts) = by_service.entry(service).or_default();
        places.push(place);
        drafts.push(draft(app, event, event_type, &spans[place]));
    }
    let published = join_all(by_service.into_iter().map(async |(service, (places, drafts))| {
        let malformed: Vec<_> = drafts.iter().map(|draft| draft.as_ref().err().cloned()).collect();
        let outcomes = app.store.watched(app.publish(Source::Amqp, service, drafts)).await;
        let outcomes = outcomes
            .unwrap_or_else(|all| malformed.into_iter().map(|own| Err(own.unwrap_or_else(|| all.clone()))).collect());
        places.into_iter().zip(outcomes)
    }));
    let mut outcomes: Vec<(usize, Outcome)> = published.await.into_iter().flatten().collect();
    outcomes.sort_by_key(|(place, _)| *place);
    for ((_, outcome), span) in outcomes.iter().zip(&mut spans) {
        publish::observe("amqp", outcome.as_ref(), span);
        publish::observe_duration(started, span);
    }
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn span(event: &Incoming) -> Span {
    let mut span = Span::start("process setline.events", SpanKind::Consumer, event.traceparent());
    span.set("messaging.system", || "rabbitmq");
    span.set("messaging.operation.name", || "process");
    span.set("messaging.operation.type", || "process");
    span.set("messaging.destination.name", || "setline.events");
    span
}

fn draft(app: &App, event: &Incoming, event_type: &str, span: &Span) -> Result<Draft, Problem> {
    if event_type.is_empty() {
        return Err(Problem::new(ProblemKind::Invalid, "the routing key must be <service>.<event type>"));
    }
    if event.body().len() > app.settings.max_request_bytes {
        return Err(app.request_too_large());
    }
    let mut input: EventInput = input::parse(event.body())?;
    if let Some(claimed) =
        input.event_type.replace(event_type.into()).filter(|claimed| !claimed.trim().eq_ignore_ascii_case(event_type))
    {
        return Err(Problem::invalid(
            "eventType",
            format!("is {}, but the routing key says {}", quoted(&claimed), quoted(event_type)),
        ));
    }
    if input.idempotency_key.as_ref().is_none_or(|key| key.trim().is_empty()) {
        input.idempotency_key = event.message_id().map(String::from);
    }
    Draft::new(input, app.settings.payload_limits(), span)
}
