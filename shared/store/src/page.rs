//! Pages of rows that can be large.

use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use setline_domain::catalog::{EventType, Service, User};
use setline_domain::channel::Channel;
use setline_domain::history::{Page, Window};
use uuid::Uuid;

use crate::Result;

/// A page ends early, with a cursor, once its rows come to this.
pub const PAGE_BYTES: usize = 8 << 20;

/// Takes the rows that fit the window and [`PAGE_BYTES`].
pub async fn bounded<T: Listed>(mut rows: BoxStream<'_, sqlx::Result<T>>, mut window: Window) -> Result<Page<T>> {
    let (mut taken, mut bytes) = (Vec::new(), 0);
    while let Some(row) = rows.try_next().await? {
        if bytes >= PAGE_BYTES {
            window.limit = window.limit.min(taken.len());
        }
        bytes += row.large_parts();
        // The rest are read too, or the connection's next user would have to.
        if taken.len() <= window.limit {
            taken.push(row);
        }
    }
    Ok(window.page(taken, T::id))
}

pub trait Listed {
    fn id(&self) -> Uuid;

    /// The bytes in those of its fields that can be large.
    fn large_parts(&self) -> usize {
        0
    }
}

impl Listed for Service {
    fn id(&self) -> Uuid {
        self.id.0
    }
}

impl Listed for User {
    fn id(&self) -> Uuid {
        self.id.0
    }
}

impl Listed for EventType {
    fn id(&self) -> Uuid {
        self.id.0
    }

    fn large_parts(&self) -> usize {
        self.example.iter().chain(&self.schema).map(|json| json.get().len()).sum()
    }
}

impl Listed for Channel {
    fn id(&self) -> Uuid {
        self.id.0
    }

    fn large_parts(&self) -> usize {
        let texts = self.event_types.iter().chain(&self.template).chain(&self.filter);
        texts.map(|text| size_of::<String>() + text.len()).sum::<usize>() + self.sealed.ciphertext.len()
    }
}
