//! Each statement of the hot path goes back to the connection that it ran on last. The pool would
//! take turns among backends whose caches have gone cold, and ping each one after use.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, PgPool, Postgres};

use crate::Result;

/// A connection that has been silent for longer may have been dropped by a firewall.
pub(crate) const IDLE_LIFE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(crate) struct Seat(Arc<Mutex<Option<Kept>>>);

struct Kept {
    connection: PoolConnection<Postgres>,
    since: Instant,
}

#[derive(Clone, Default)]
pub(crate) struct Seats {
    pub publish: Seat,
    pub offer: Seat,
    pub load: Seat,
    pub record: Seat,
}

/// Returns to the pool, which checks it, unless it is [kept](Self::keep).
pub(crate) struct Seated {
    connection: PoolConnection<Postgres>,
    seat: Seat,
}

impl Seat {
    pub async fn take(self, pool: &PgPool) -> Result<Seated> {
        let kept = self.0.lock().take();
        let connection = match kept {
            Some(Kept { connection, since }) if since.elapsed() < IDLE_LIFE => connection,
            outdated => {
                drop(outdated.map(|kept| kept.connection.detach()));
                pool.acquire().await?
            }
        };
        Ok(Seated { connection, seat: self })
    }
}

impl Seated {
    /// Only for a connection whose statement has succeeded.
    pub fn keep(self) {
        self.seat.0.lock().get_or_insert(Kept { connection: self.connection, since: Instant::now() });
    }
}

impl Deref for Seated {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.connection
    }
}

impl DerefMut for Seated {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.connection
    }
}
