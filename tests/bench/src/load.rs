//! When events are published: as fast as they are answered, or on a schedule.

use std::{
    ops::Range,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use crate::{
    lane::Lane,
    tally::{Answer, Tally},
};

/// Bounds the driver's memory, at about 30 bytes an event.
const MOST_EVENTS: u32 = 100_000_000;
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a lane of a closed loop rests after a refusal.
const REST: Duration = Duration::from_millis(100);
/// How far an open loop may overrun its schedule before the rest is left unsent.
const OVERRUN: Duration = Duration::from_secs(5);
/// The longest that a fixed number of events may take to publish.
const COUNT_LIMIT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub enum Load {
    /// A closed loop, for a number of events. Those that are shed are offered again.
    Count(u32),
    /// A closed loop, for a time.
    Saturate { seconds: u32 },
    /// An open loop of single events. One that is sent late is still timed from when it was due.
    Steady { rate: u32, seconds: u32 },
}

impl Load {
    pub async fn publish(self, lanes: Vec<Lane<'_>>, tally: &Tally) {
        let start = Instant::now();
        let (limit, length) = match self {
            Self::Count(events) => (events, COUNT_LIMIT),
            Self::Saturate { seconds } => (MOST_EVENTS, Duration::from_secs(seconds.into())),
            Self::Steady { rate, seconds } => {
                (rate.saturating_mul(seconds).min(MOST_EVENTS), Duration::from_secs(seconds.into()) + OVERRUN)
            }
        };
        let schedule = match self {
            Self::Steady { rate, .. } => Some(Schedule::start(start, rate, limit, lanes.len())),
            _ => None,
        };
        let work = async |mut lane: Lane<'_>| {
            while start.elapsed() < length {
                let events = match &schedule {
                    Some(schedule) => {
                        schedule.turn().await;
                        tally.claim(1, limit, |event| schedule.due(event))
                    }
                    None => tally.claim(lane.events_at_once(), limit, |_| Instant::now()),
                };
                if events.is_empty() {
                    break;
                }
                let mut outcome = offer(&mut lane, tally, events.clone()).await;
                let first_refusal = Instant::now();
                while outcome == Outcome::AllShed && matches!(self, Self::Count(_)) {
                    if first_refusal.elapsed() > PUBLISH_TIMEOUT {
                        return;
                    }
                    sleep(REST).await;
                    outcome = offer(&mut lane, tally, events.clone()).await;
                }
                if outcome != Outcome::AllAccepted && schedule.is_none() {
                    sleep(REST).await;
                }
            }
        };
        lanes.into_iter().map(work).collect::<FuturesUnordered<_>>().collect::<()>().await;
        if !matches!(self, Self::Saturate { .. }) {
            tally.end_schedule(limit);
        }
    }
}

#[derive(PartialEq)]
enum Outcome {
    AllAccepted,
    AllShed,
    Other,
}

/// Publishes the events once, and records their answers.
async fn offer(lane: &mut Lane<'_>, tally: &Tally, events: Range<u32>) -> Outcome {
    let answers = match timeout(PUBLISH_TIMEOUT, lane.send(tally, events.clone())).await {
        Ok(Ok(answers)) => answers,
        Ok(Err(error)) => vec![Answer::Failed(format!("{error:#}")); events.len()],
        Err(_) => vec![Answer::Failed(format!("no answer in {PUBLISH_TIMEOUT:?}")); events.len()],
    };
    let outcome = if answers.iter().all(|answer| matches!(answer, Answer::Accepted)) {
        Outcome::AllAccepted
    } else if answers.iter().all(|answer| matches!(answer, Answer::Shed)) {
        Outcome::AllShed
    } else {
        Outcome::Other
    };
    events.zip(answers).for_each(|(event, answer)| tally.answered(event, answer));
    outcome
}

/// Hands out a turn as each event falls due. A thread keeps the time, because the runtime's timers
/// round up to a millisecond, which would be added to every latency.
#[derive(Clone)]
struct Schedule {
    start: Instant,
    rate: u32,
    turns: Arc<Semaphore>,
}

impl Schedule {
    /// At high rates turns are handed out in bursts, this far apart.
    const SHORTEST_SLEEP: Duration = Duration::from_micros(500);

    fn start(start: Instant, rate: u32, events: u32, lanes: usize) -> Self {
        let schedule = Self { start, rate, turns: Arc::new(Semaphore::new(0)) };
        let clock = schedule.clone();
        thread::spawn(move || {
            for event in 0..events {
                if let Some(wait) = clock.due(event).checked_duration_since(Instant::now()) {
                    thread::sleep(wait.max(Self::SHORTEST_SLEEP));
                }
                clock.turns.add_permits(1);
            }
            // One more for each lane, with which it finds that nothing is left.
            clock.turns.add_permits(lanes);
        });
        schedule
    }

    fn due(&self, event: u32) -> Instant {
        self.start + Duration::from_secs(event.into()) / self.rate
    }

    async fn turn(&self) {
        self.turns.acquire().await.expect("the semaphore is never closed").forget();
    }
}
