//! Works on replay jobs, a step at a time. Any replica can take any job's next step.

use std::sync::Arc;
use std::time::Duration;

use setline_domain::Problem;
use setline_domain::event::Event;
use setline_domain::id::first_id_at;
use setline_domain::replay::{Replay, ReplayMode};
use setline_runtime::task::{Pass, every};
use setline_store::publish::NewMessage;
use setline_store::replays::Step;

use crate::App;
use crate::publish::messages_for;

/// A step takes no more events once it has this many messages.
const STEP_MESSAGES: usize = 5_000;

pub async fn run(app: Arc<App>) {
    every("replay", Duration::from_millis(250), || app.store.watched(step(&app))).await;
}

async fn step(app: &App) -> Result<Pass, Problem> {
    let Some(replay) = app.store.next_replay().await? else { return Ok(Pass::Done) };
    if replay.reached == first_id_at(replay.from) {
        // Otherwise an event that was routed around a paused channel could commit behind the job.
        app.store.settle_publishes().await?;
    }
    let mut step = Step::default();
    if replay.mode == ReplayMode::Dead {
        step.revive = app.store.messages_to_replay(&replay, None).await?;
        step.reached = step.revive.last().map(|message| message.0);
    } else {
        let events = app.store.events_to_replay(&replay).await?;
        let (create, covered) = wanted_messages(app, &replay, &events).await?;
        let through = covered.last().map(|event| event.id.last_message());
        if replay.mode == ReplayMode::All && through.is_some() {
            step.revive = app.store.messages_to_replay(&replay, through).await?;
        }
        (step.create, step.reached) = (create, through.map(|message| message.0));
    }
    app.tickets.issue(app.store.step_replay(&replay, &step).await?);
    Ok(Pass::More)
}

/// The messages that these events would get today, and the events that this covers.
async fn wanted_messages<'a>(
    app: &App,
    replay: &Replay,
    events: &'a [Event],
) -> Result<(Vec<NewMessage>, &'a [Event]), Problem> {
    let Some(service) = app.routes.service(&replay.service_id.to_string(), true).await? else {
        return Ok((Vec::new(), &[]));
    };
    let ids: Vec<String> = events.iter().map(|event| event.user_id.to_string()).collect();
    let users = app.routes.users(&service, ids.iter().map(String::as_str).collect(), true).await?;
    let mut messages = Vec::new();
    for (done, (event, user)) in events.iter().zip(users).enumerate() {
        if messages.len() >= STEP_MESSAGES {
            return Ok((messages, &events[..done]));
        }
        let channels = user.iter().flat_map(|user| &user.channels);
        // A paused channel gets its missed messages only when it is asked for by name.
        messages.extend(messages_for(
            event,
            channels.filter(|channel| replay.channel_id.map_or(!channel.paused, |id| id == channel.id)),
        ));
        tokio::task::coop::consume_budget().await;
    }
    Ok((messages, events))
}
