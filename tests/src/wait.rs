//! Waiting for state that announces no event.

use std::time::Duration;

use tokio::time::{sleep, timeout};

/// How long anything may take before a test gives up. Far more than a slow machine needs.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks `check` until it has an answer. `what` completes "gave up waiting for …".
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Option<T>) -> T {
    eventually_within(PATIENCE, what, check).await
}

pub async fn eventually_within<T>(limit: Duration, what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        loop {
            match check().await {
                Some(answer) => return answer,
                None => sleep(Duration::from_millis(50)).await,
            }
        }
    };
    timeout(limit, asking).await.unwrap_or_else(|_| panic!("gave up waiting for {what} after {limit:?}"))
}
