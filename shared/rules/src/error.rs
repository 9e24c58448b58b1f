use std::fmt::Display;

const MAX_CHARS: usize = 300;

/// Why a rule was refused or failed. It is kept where erasure does not reach, so it may name keys
/// but never quotes a payload's values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RuleError(String);

impl RuleError {
    pub(crate) fn new(message: impl Display) -> Self {
        let message = message.to_string();
        let mut chars = message.chars().map(|c| if c.is_control() { ' ' } else { c });
        let mut line: String = chars.by_ref().take(MAX_CHARS - 1).collect();
        line.extend(chars.next().map(|_| '…'));
        Self(line)
    }

    pub(crate) fn unknown(what: &str, name: &str, known: &[&str]) -> Self {
        Self::new(format!("unknown {what} `{name}`; use one of: {}", known.join(", ")))
    }
}

pub(crate) fn check_source(what: &str, source: &str, max_bytes: usize) -> Result<(), RuleError> {
    if source.trim().is_empty() {
        Err(RuleError::new(format!("the {what} is empty")))
    } else if source.len() > max_bytes {
        Err(RuleError::new(format!("the {what} is longer than {max_bytes} bytes")))
    } else {
        Ok(())
    }
}
