//! Finds the ready lanes' next messages, loads their events and starts their attempts. Each
//! query serves every lane that is ready.

use std::collections::HashMap;
use std::sync::Arc;

use setline_domain::channel::Channel;
use setline_runtime::task::{Backoff, note_failure};
use setline_store::Result;

use crate::lane::{Job, Route};
use crate::lanes::Round;
use crate::{Dispatcher, attempt};

/// Large events are loaded apart from small ones, and a few at a time, so that they delay no one.
const LOAD_UNITS: usize = 128;

pub async fn run(dispatcher: Arc<Dispatcher>) {
    let mut backoff = Backoff::default();
    loop {
        let (round, next_wake) = {
            let mut lanes = dispatcher.lanes.lock();
            (lanes.next_round(dispatcher.clock.now()), lanes.next_wake())
        };
        if round.wants.is_empty() && round.unconfigured.is_empty() {
            tokio::select! {
                () = dispatcher.wake_feed.notified() => {}
                () = dispatcher.clock.sleep_until(next_wake.unwrap_or_default()), if next_wake.is_some() => {}
            }
        } else if let Err(error) = dispatcher.store.watched(serve(&dispatcher, &round)).await {
            note_failure("feed", error);
            dispatcher.with_lanes(|lanes, now| lanes.abandon(&round, now));
            dispatcher.store.until_available().await;
            backoff.wait().await;
        } else {
            backoff = Backoff::default();
        }
    }
}

async fn serve(dispatcher: &Arc<Dispatcher>, round: &Round) -> Result<()> {
    if !round.wants.is_empty() {
        let offers = dispatcher.store.offers(&round.wants, &round.held).await?;
        let jobs = dispatcher.with_lanes(|lanes, now| lanes.admit(&round.wants, offers, now));
        let (small, mut large): (Vec<Job>, Vec<Job>) = jobs.into_iter().partition(|job| job.share.units == 1);
        if !small.is_empty() {
            tokio::spawn(load_and_send(dispatcher.clone(), small));
        }
        while !large.is_empty() {
            let mut units = 0;
            let overflowing = large.iter().position(|job| {
                units += job.share.units;
                units >= LOAD_UNITS
            });
            let end = overflowing.map_or(large.len(), |last| last + 1);
            tokio::spawn(load_and_send(dispatcher.clone(), large.drain(..end).collect()));
        }
    }
    if !round.unconfigured.is_empty() {
        let channels = dispatcher.store.channels_by_id(&round.unconfigured).await?;
        let routes = channels.into_iter().map(|channel| route(dispatcher, channel)).collect();
        dispatcher.with_lanes(|lanes, now| lanes.configure(&round.unconfigured, routes, now));
    }
    Ok(())
}

fn route(dispatcher: &Dispatcher, mut channel: Channel) -> Route {
    let secrets =
        dispatcher.vault.open(channel.id, &std::mem::take(&mut channel.sealed)).map_err(|error| error.to_string());
    let outlet =
        secrets.and_then(|secrets| dispatcher.transports.open(&channel, &secrets).map_err(|problem| problem.cause));
    if let Err(cause) = &outlet {
        tracing::error!(channel = %channel.id, cause, "cannot send to a channel; its messages wait");
    }
    Route { policy: channel.policy(), channel, outlet }
}

async fn load_and_send(dispatcher: Arc<Dispatcher>, mut jobs: Vec<Job>) {
    let mut ids: Vec<_> =
        jobs.iter().map(|job| (job.route.channel.service_id, job.waiting.message_id.event())).collect();
    ids.sort_unstable();
    ids.dedup();
    let loaded = dispatcher.store.watched(dispatcher.store.events_to_send(&ids)).await;
    let loaded = loaded.inspect_err(|error| note_failure("load", error)).unwrap_or_default();
    let events: HashMap<_, _> = loaded.into_iter().map(|event| (event.id, Arc::new(event))).collect();
    dispatcher.with_lanes(|lanes, now| lanes.keep_pace(&mut jobs, now));
    for job in jobs {
        match events.get(&job.waiting.message_id.event()) {
            Some(event) => drop(tokio::spawn(attempt::run(dispatcher.clone(), job, event.clone()))),
            None => dispatcher.with_lanes(|lanes, now| lanes.give_up(job, now)),
        }
    }
}
