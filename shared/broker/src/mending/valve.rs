//! Limits how far the intake's connection reads ahead. The broker limits that by count and not by
//! size, and lapin keeps all that it reads.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll};

use futures_util::task::AtomicWaker;
use tokio::sync::Notify;

const ALLOWANCE_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Valve {
    read: AtomicUsize,
    shut: AtomicBool,
    reader: AtomicWaker,
    spent: Notify,
}

impl Valve {
    /// Lets bytes through for as long as `wait` takes, and one allowance more.
    pub async fn open_for<T>(&self, wait: impl Future<Output = T>) -> T {
        let mut wait = std::pin::pin!(wait);
        loop {
            self.read.store(0, SeqCst);
            self.reader.wake();
            tokio::select! {
                biased;
                outcome = &mut wait => return outcome,
                () = self.spent.notified() => {}
            }
        }
    }

    /// Ends the stream, which could otherwise wait for ever to be read.
    pub fn shut(&self) {
        self.shut.store(true, SeqCst);
        self.reader.wake();
    }

    /// Whether the stream goes on.
    pub(super) fn poll_open(&self, context: &Context<'_>) -> Poll<bool> {
        self.reader.register(context.waker());
        match self.shut.load(SeqCst) {
            false if self.read.load(SeqCst) >= ALLOWANCE_BYTES => {
                self.spent.notify_one();
                Poll::Pending
            }
            shut => Poll::Ready(!shut),
        }
    }

    pub(super) fn count(&self, bytes: usize) {
        self.read.fetch_add(bytes, SeqCst);
    }
}
