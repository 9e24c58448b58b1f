//! Keeps idle and slow clients from using up a server's sockets and memory.
//!
//! Nobody is turned away. When there are too many connections, or too many bytes of answers that
//! have not been read, the clients that have kept the server waiting longest lose their connection.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

/// The limit on connections is bound enough for answers up to this size.
const SMALL_ANSWER_BYTES: u64 = 32 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// Of large answers that are still being sent.
    pub unread_bytes: usize,
    /// How long a client has to read an answer and send the head of its next request.
    pub patience: Duration,
}

pub struct Clients {
    limits: Limits,
    places: Arc<Semaphore>,
    present: Mutex<HashMap<u64, Arc<Client>>>,
    /// Oldest first.
    unread: Mutex<Vec<(Weak<Bytes>, CancellationToken)>>,
}

struct Client {
    active_at: Mutex<Instant>,
    dismissed: CancellationToken,
}

/// A client's place among the connections, free again when this is dropped.
pub struct Place {
    client: Arc<Client>,
    number: u64,
    clients: Arc<Clients>,
    _permit: OwnedSemaphorePermit,
}

impl Clients {
    pub fn new(limits: Limits) -> Arc<Self> {
        let places = Arc::new(Semaphore::new(limits.connections));
        Arc::new(Self { limits, places, present: Mutex::default(), unread: Mutex::default() })
    }

    /// `number` tells this connection from every other.
    pub async fn admit(self: &Arc<Self>, number: u64) -> Place {
        if self.places.available_permits() == 0 {
            self.dismiss_the_quietest();
        }
        let permit = self.places.clone().acquire_owned().await.expect("the semaphore is never closed");
        let client = Arc::new(Client { active_at: Mutex::new(Instant::now()), dismissed: CancellationToken::new() });
        self.present.lock().insert(number, client.clone());
        Place { client, number, clients: self.clone(), _permit: permit }
    }

    /// Several at a time, so that a flood of connections does not cost a sort each.
    fn dismiss_the_quietest(&self) {
        let mut present: Vec<Arc<Client>> = self.present.lock().values().cloned().collect();
        present.sort_by_cached_key(|client| *client.active_at.lock());
        present.iter().take(self.limits.connections.div_ceil(32)).for_each(|client| client.dismissed.cancel());
    }
}

impl Place {
    pub fn note_activity(&self) {
        *self.client.active_at.lock() = Instant::now();
    }

    /// Counts a large answer until it has been sent.
    pub async fn track(&self, answer: Body) -> Result<Body, axum::Error> {
        if answer.size_hint().lower() <= SMALL_ANSWER_BYTES {
            return Ok(answer);
        }
        let bytes = Arc::new(to_bytes(answer, usize::MAX).await?);
        let mut unread = self.clients.unread.lock();
        unread.retain(|(bytes, dismissed)| bytes.strong_count() > 0 && !dismissed.is_cancelled());
        let mut total = bytes.len();
        for (older, dismissed) in unread.iter().rev() {
            total += older.upgrade().map_or(0, |older| older.len());
            if total > self.clients.limits.unread_bytes {
                dismissed.cancel();
            }
        }
        unread.push((Arc::downgrade(&bytes), self.client.dismissed.clone()));
        Ok(Bytes::from_owner(Unread(bytes)).into())
    }

    /// Ends when the connection must be closed.
    pub async fn lost(&self) {
        let deadline = || *self.client.active_at.lock() + self.clients.limits.patience;
        let silence = async {
            while deadline() > Instant::now() {
                sleep_until(deadline()).await;
            }
        };
        self.client.dismissed.run_until_cancelled(silence).await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.clients.present.lock().remove(&self.number);
    }
}

/// The connection drops this once it has written the last byte.
struct Unread(Arc<Bytes>);

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
