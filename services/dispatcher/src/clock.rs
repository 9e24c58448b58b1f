//! The database's time, as near as we know it. Due times, holds and leases are all in that time,
//! so the dispatchers' own clocks need not agree.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use chrono::{DateTime, Utc};
use setline_domain::Timestamp;

/// Smaller differences are the query's own latency, and following them would unsteady rate limits.
const TOLERANCE_MICROS: i64 = 20_000;

pub struct Clock {
    started: Instant,
    micros_at_start: AtomicI64,
}

impl Default for Clock {
    fn default() -> Self {
        Self { started: Instant::now(), micros_at_start: Utc::now().timestamp_micros().into() }
    }
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        DateTime::from_timestamp_micros(self.micros_at(Instant::now())).unwrap_or_default()
    }

    fn micros_at(&self, instant: Instant) -> i64 {
        self.micros_at_start.load(Relaxed) + (instant - self.started).as_micros() as i64
    }

    /// The database read `told` at some moment between `asked` and now.
    pub fn set(&self, told: Timestamp, asked: Instant) {
        let behind = told.timestamp_micros() - self.micros_at(Instant::now());
        let ahead = self.micros_at(asked) - told.timestamp_micros();
        if behind > 0 {
            self.micros_at_start.fetch_add(behind, Relaxed);
        } else if ahead > TOLERANCE_MICROS {
            self.micros_at_start.fetch_sub(ahead, Relaxed);
        }
    }

    pub async fn sleep_until(&self, time: Timestamp) {
        if let Ok(wait) = (time - self.now()).to_std() {
            tokio::time::sleep(wait).await;
        }
    }
}
