//! Trying again while the server is away or overloaded.

use std::time::{Duration, Instant};

use reqwest::StatusCode;
use setline_runtime::task::Backoff;

use crate::Failure;

/// How long one piece of work is tried again.
pub struct Patience {
    limit: Duration,
    failing_since: Option<Instant>,
    backoff: Backoff,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self { limit, failing_since: None, backoff: Backoff::default() }
    }

    /// Waits until the next try is due, or hands the failure back when time is up.
    pub async fn wait_out(&mut self, failure: Failure) -> Result<(), Failure> {
        if failure.status() == Some(StatusCode::TOO_MANY_REQUESTS) && !self.limit.is_zero() {
            // Keeping to a rate limit is progress, however slow.
            self.failing_since = None;
        }
        if self.failing_since.get_or_insert_with(Instant::now).elapsed() >= self.limit {
            return Err(failure);
        }
        match failure {
            Failure::Refused { retry_after: Some(wait), .. } if !wait.is_zero() => tokio::time::sleep(wait).await,
            _ => self.backoff.wait().await,
        }
        Ok(())
    }
}
