//! The work that one evaluation may do, in units of about a byte touched.
//!
//! The engines call back with no room for a context, and an evaluation never leaves its thread,
//! so the balance is thread-local.

use std::cell::Cell;

use crate::RuleError;

/// The cost of a value or a step, whatever its size.
pub const STEP: usize = 32;

thread_local! {
    static BALANCE: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Runs `evaluate`. An overdraft fails it even if the engine swallowed the refusal.
pub fn within<T>(units: usize, evaluate: impl FnOnce() -> Result<T, RuleError>) -> Result<T, RuleError> {
    BALANCE.set(Some(units));
    let outcome = evaluate();
    BALANCE.take().map_or_else(|| Err(exhausted()), |_| outcome)
}

/// `None` once the budget is spent.
pub fn spend(units: usize) -> Option<()> {
    BALANCE.set(BALANCE.get()?.checked_sub(units));
    BALANCE.get().map(drop)
}

pub fn balance() -> usize {
    BALANCE.get().unwrap_or(0)
}

pub fn exhausted() -> RuleError {
    RuleError::new(
        "it needs too much work or memory for this event; loop over less, or use smaller parts of the payload",
    )
}
