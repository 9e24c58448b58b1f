//! Token buckets, local to this replica.

use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quick_cache::sync::Cache;

pub struct Throttle<Key> {
    /// For each key, when its bucket will be full again.
    full_at: Cache<Key, Arc<Mutex<Instant>>>,
}

impl<Key: Eq + Hash + Clone> Throttle<Key> {
    pub fn new() -> Self {
        Self { full_at: Cache::new(10_000) }
    }

    /// Takes `count` tokens, or says how long until there is one. The bucket may go into debt, so
    /// that a batch larger than `burst` can pass.
    pub fn take(&self, key: &Key, count: usize, per_second: f64, burst: f64) -> Result<(), Duration> {
        let now = Instant::now();
        let Ok(bucket) =
            self.full_at.get_or_insert_with(key, || Ok::<_, std::convert::Infallible>(Arc::new(Mutex::new(now))));
        let mut full_at = bucket.lock();
        let wait = (*full_at - now).saturating_sub(Duration::from_secs_f64((burst - 1.0).max(0.0) / per_second));
        if !wait.is_zero() {
            return Err(wait);
        }
        *full_at = now.max(*full_at) + Duration::from_secs_f64(count as f64 / per_second);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_each_key_waits_its_own_turn() {
        let throttle = Throttle::new();
        assert_eq!((0..10).filter(|_| throttle.take(&"a", 1, 0.01, 3.0).is_ok()).count(), 3);
        assert!(throttle.take(&"a", 1, 0.01, 3.0).unwrap_err() <= Duration::from_secs(100));
        assert!(throttle.take(&"b", 50, 0.01, 3.0).is_ok());
    }
}
