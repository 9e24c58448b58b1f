//! What was published in one stretch of load, against what arrived.

use std::{
    collections::BTreeMap,
    ops::{AddAssign, Range},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::workload::Manner;

/// Distinct publish errors that are kept apart; the rest are counted together.
const ERROR_KINDS: usize = 8;
/// The longest wait for messages, even while they keep coming.
const DRAIN_LIMIT: Duration = Duration::from_secs(3600);

/// What a target said to an event.
#[derive(Clone)]
pub enum Answer {
    Accepted,
    /// Turned away as overload.
    Shed,
    Failed(String),
}

/// Who gets the events. They go to the users in turn, and channels are numbered user by user.
#[derive(Clone)]
pub struct Audience {
    pub users: Range<u32>,
    pub channels_each: u32,
    pub manner: Manner,
}

impl Audience {
    pub fn user_of(&self, event: u32) -> u32 {
        self.users.start + event % self.users.len() as u32
    }

    pub fn hangs(&self, event: u32) -> bool {
        matches!(self.manner, Manner::HangEvery(nth) if self.user_of(event).is_multiple_of(nth))
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Counts {
    pub accepted: u64,
    pub shed: u64,
    /// Events whose time passed with no connection free.
    pub unsent: u64,
    pub errors: BTreeMap<String, u64>,
    /// Distinct arrivals, by event and channel.
    pub delivered: u64,
    /// Messages of accepted events that have not arrived, leaving out those for hanging receivers.
    pub missing: u64,
    pub duplicates: u64,
    /// Arrivals at another user's channel.
    pub misrouted: u64,
}

impl AddAssign<&Counts> for Counts {
    fn add_assign(&mut self, more: &Counts) {
        self.accepted += more.accepted;
        self.shed += more.shed;
        self.unsent += more.unsent;
        self.delivered += more.delivered;
        self.missing += more.missing;
        self.duplicates += more.duplicates;
        self.misrouted += more.misrouted;
        for (error, times) in &more.errors {
            *self.errors.entry(error.clone()).or_default() += times;
        }
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timing {
    /// From the first publish to the last arrival.
    pub seconds: f64,
    pub deliveries_per_second: f64,
    pub min_ms: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

struct Event {
    intended: Instant,
    arrivals: u32,
    awaited: bool,
}

#[derive(Default)]
struct State {
    events: Vec<Event>,
    /// One for each channel of each event.
    seen: Vec<bool>,
    latencies_ms: Vec<f32>,
    last_arrival: Option<Instant>,
    counts: Counts,
}

pub struct Tally {
    /// Random, so that leftovers of an earlier benchmark are not taken for this one's.
    pub id: u32,
    pub audience: Audience,
    /// Lets hanging requests go.
    pub closed: CancellationToken,
    state: Mutex<State>,
}

impl Tally {
    pub fn new(audience: Audience) -> Self {
        Self { id: rand::random(), audience, closed: CancellationToken::new(), state: Mutex::default() }
    }

    /// Numbers up to `wanted` new events, keeping the total within `limit`.
    pub fn claim(&self, wanted: u32, limit: u32, intended: impl Fn(u32) -> Instant) -> Range<u32> {
        let state = &mut *self.state.lock();
        let first = state.events.len() as u32;
        let numbers = first..limit.min(first + wanted);
        state.events.extend(numbers.clone().map(|n| Event { intended: intended(n), arrivals: 0, awaited: false }));
        state.seen.resize(state.events.len() * self.audience.channels_each as usize, false);
        numbers
    }

    /// Counts as unsent the events up to `scheduled` that were never claimed.
    pub fn end_schedule(&self, scheduled: u32) {
        let mut state = self.state.lock();
        state.counts.unsent = u64::from(scheduled) - state.events.len() as u64;
    }

    pub fn answered(&self, number: u32, answer: Answer) {
        let State { events, counts, .. } = &mut *self.state.lock();
        match answer {
            Answer::Accepted => {
                counts.accepted += 1;
                if !self.audience.hangs(number) {
                    // A message can arrive before its event's answer does.
                    let event = &mut events[number as usize];
                    event.awaited = true;
                    counts.missing += u64::from(self.audience.channels_each - event.arrivals);
                }
            }
            Answer::Shed => counts.shed += 1,
            Answer::Failed(error) => {
                let has_room = counts.errors.len() < ERROR_KINDS || counts.errors.contains_key(&error);
                *counts.errors.entry(if has_room { error } else { "other errors".into() }).or_default() += 1;
            }
        }
    }

    pub fn arrived(&self, number: u32, channel: u32) {
        let now = Instant::now();
        let each = self.audience.channels_each;
        let state = &mut *self.state.lock();
        let event = state.events.get_mut(number as usize);
        let Some(event) = event.filter(|_| channel / each == self.audience.user_of(number)) else {
            state.counts.misrouted += 1;
            return;
        };
        if std::mem::replace(&mut state.seen[number as usize * each as usize + (channel % each) as usize], true) {
            state.counts.duplicates += 1;
            return;
        }
        event.arrivals += 1;
        state.counts.delivered += 1;
        state.counts.missing -= u64::from(event.awaited);
        state.latencies_ms.push((now - event.intended).as_secs_f32() * 1e3);
        state.last_arrival = Some(now);
    }

    /// Forgets the arrivals and expects every accepted event anew, timed from now.
    pub fn expect_again(&self) {
        let now = Instant::now();
        let state = &mut *self.state.lock();
        state.seen.fill(false);
        state.latencies_ms.clear();
        state.last_arrival = None;
        state.counts.delivered = 0;
        state.counts.missing = 0;
        for event in &mut state.events {
            (event.intended, event.arrivals) = (now, 0);
            state.counts.missing += u64::from(event.awaited) * u64::from(self.audience.channels_each);
        }
    }

    /// Waits until nothing is missing, or nothing has arrived for `patience`.
    pub async fn drained(&self, patience: Duration) {
        let began = Instant::now();
        let worth_waiting = || {
            let state = self.state.lock();
            let progress = state.last_arrival.map_or(began, |last| last.max(began));
            state.counts.missing > 0 && progress.elapsed() < patience && began.elapsed() < DRAIN_LIMIT
        };
        while worth_waiting() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts.clone()
    }

    /// `None` when nothing arrived.
    pub fn timing(&self) -> Option<Timing> {
        let state = &mut *self.state.lock();
        let seconds = (state.last_arrival? - state.events.first()?.intended).as_secs_f64();
        let latencies = &mut state.latencies_ms;
        latencies.sort_unstable_by(f32::total_cmp);
        let percentile = |rank: usize| f64::from(latencies[(latencies.len() * rank).div_ceil(100).saturating_sub(1)]);
        Some(Timing {
            seconds,
            deliveries_per_second: latencies.len() as f64 / seconds,
            min_ms: percentile(0),
            p50_ms: percentile(50),
            p99_ms: percentile(99),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two users with two channels each, and one event for each user.
    fn tally(manner: Manner) -> Tally {
        let tally = Tally::new(Audience { users: 0..2, channels_each: 2, manner });
        assert_eq!(tally.claim(5, 2, |_| Instant::now()), 0..2);
        tally
    }

    #[test]
    fn a_repeat_or_a_stray_does_not_hide_a_loss() {
        let tally = tally(Manner::Prompt);
        tally.arrived(0, 0);
        tally.answered(0, Answer::Accepted);
        tally.arrived(0, 0);
        tally.arrived(0, 3);
        let counts = tally.counts();
        assert_eq!((counts.delivered, counts.missing, counts.duplicates, counts.misrouted), (1, 1, 1, 1));
    }

    #[test]
    fn only_accepted_events_for_healthy_receivers_are_awaited() {
        let tally = tally(Manner::HangEvery(2));
        tally.answered(0, Answer::Accepted);
        tally.answered(1, Answer::Failed("reset".into()));
        tally.arrived(1, 2);
        let counts = tally.counts();
        assert_eq!((counts.missing, counts.errors["reset"]), (0, 1));
    }

    #[test]
    fn a_replay_is_not_a_duplicate() {
        let tally = tally(Manner::Prompt);
        tally.answered(1, Answer::Accepted);
        tally.arrived(1, 2);
        tally.arrived(1, 3);
        tally.expect_again();
        tally.arrived(1, 2);
        let counts = tally.counts();
        assert_eq!((counts.delivered, counts.missing, counts.duplicates), (1, 1, 0));
    }
}
