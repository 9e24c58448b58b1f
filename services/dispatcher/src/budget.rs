//! The sockets and memory that all lanes share.
//!
//! A lane's first request needs only room. For more it may hold up to a quarter of what is still
//! free, so however many lanes are greedy, some is left. Lanes whose receiver is in doubt share half.

pub const UNIT_BYTES: usize = 16 * 1_024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Its last attempt succeeded.
    Sound,
    Untried,
    Failing,
}

/// What one request takes from the budget.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub units: usize,
    doubtful: bool,
}

#[derive(Debug)]
pub struct Budget {
    limit: usize,
    used: usize,
    doubtful: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0, doubtful: 0 }
    }

    pub fn free(&self) -> usize {
        self.limit - self.used
    }

    /// How many more units a lane that holds `held` may take.
    pub fn allowance(&self, held: usize, standing: Standing) -> usize {
        let free = self.free();
        let free_in_doubt = free.min((self.limit / 2).saturating_sub(self.doubtful));
        let first = if standing == Standing::Failing { free_in_doubt } else { free };
        let more = if standing == Standing::Sound { free } else { free_in_doubt };
        (more / 4).saturating_sub(held).max(usize::from(held == 0 && first > 0))
    }

    pub fn take(&mut self, bytes: usize, held: usize, standing: Standing) -> Option<Share> {
        let units = (1 + bytes / UNIT_BYTES).min(self.limit / 8).max(1);
        let allowance = self.allowance(held, standing);
        let fits = if held == 0 { allowance > 0 && self.used + units <= self.limit } else { units <= allowance };
        let share = Share { units, doubtful: standing != Standing::Sound };
        fits.then(|| {
            self.used += units;
            self.doubtful += if share.doubtful { units } else { 0 };
            share
        })
    }

    pub fn give_back(&mut self, share: Share) {
        self.used -= share.units;
        self.doubtful -= if share.doubtful { share.units } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn hanging_lanes_leave_room_for_a_sound_one(lanes in 1..2_000usize, failing: bool) {
            let mut budget = Budget::new(4_096);
            let standing = if failing { Standing::Failing } else { Standing::Untried };
            for _ in 0..lanes {
                let mut held = 0;
                while let Some(share) = budget.take(1_024, held, standing) {
                    held += share.units;
                }
            }
            prop_assert!(!failing || budget.used <= 2_048);
            prop_assert!(budget.allowance(0, Standing::Sound) >= 10);
        }
    }
}
