//! Stores finished attempts. A batch is whatever ended while the last was being committed.

use std::slice;
use std::sync::Arc;

use setline_runtime::task::{Backoff, note_failure};
use setline_store::outcomes::{HealthUpdate, Outcome};
use setline_store::{Store, StoreError};

use crate::Dispatcher;

pub async fn run(dispatcher: Arc<Dispatcher>) {
    loop {
        let Some(batch) = dispatcher.lanes.lock().take_unrecorded() else {
            dispatcher.wake_recorder.notified().await;
            continue;
        };
        if store(&dispatcher.store, &batch.outcomes, &batch.health).await.is_err() {
            // Only the outcome that the database refuses is lost, and its message is tried again.
            for outcome in &batch.outcomes {
                if let Err(error) = store(&dispatcher.store, slice::from_ref(outcome), &[]).await {
                    tracing::error!(message_id = %outcome.message, %error, "an attempt could not be recorded");
                }
            }
            if let Err(error) = store(&dispatcher.store, &[], &batch.health).await {
                tracing::error!(%error, "channels' health could not be recorded");
            }
        }
        dispatcher.with_lanes(|lanes, now| lanes.recorded(batch, now));
    }
}

/// Outlasts any outage, because a success that goes unrecorded is sent again.
async fn store(store: &Store, outcomes: &[Outcome], health: &[HealthUpdate]) -> Result<(), StoreError> {
    let mut backoff = Backoff::default();
    loop {
        match store.watched(store.record(outcomes, health)).await {
            Err(error @ StoreError::Unavailable(_)) => note_failure("record", error),
            outcome => return outcome,
        }
        store.until_available().await;
        backoff.wait().await;
    }
}
