//! Why a request was refused, in words for whoever made it.

use std::fmt::{self, Display};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    Malformed,
    Unauthorized,
    Forbidden,
    NotFound,
    Conflict,
    TooLarge,
    Invalid,
    RateLimited(Duration),
    Unavailable,
    Internal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub kind: ProblemKind,
    /// The request field at fault, such as `retry.delays`.
    pub field: Option<String>,
    pub cause: String,
}

impl Problem {
    pub fn new(kind: ProblemKind, cause: impl Display) -> Self {
        Self { kind, field: None, cause: cause.to_string() }
    }

    pub fn invalid(field: &str, cause: impl Display) -> Self {
        Self::new(ProblemKind::Invalid, cause).within(field)
    }

    pub fn not_found(what: &str, reference: impl Display) -> Self {
        Self::new(ProblemKind::NotFound, format!("there is no {what} {}", quoted(&reference.to_string())))
    }

    pub fn conflict(cause: impl Display) -> Self {
        Self::new(ProblemKind::Conflict, cause)
    }

    pub fn forbidden(cause: impl Display) -> Self {
        Self::new(ProblemKind::Forbidden, cause)
    }

    /// Places the problem inside the field `parent`.
    pub fn within(mut self, parent: &str) -> Self {
        self.field = Some(match self.field {
            Some(field) => format!("{parent}.{field}"),
            None => parent.to_owned(),
        });
        self
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ProblemKind::RateLimited(_) | ProblemKind::Unavailable)
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{field}: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Problem {}

/// A sender's text made fit to repeat in a message: short, and on one line.
pub fn quoted(text: &str) -> String {
    format!("`{}`", shortened(text, 80).escape_debug())
}

/// At most `limit` characters, the last being `…` if any were cut.
pub fn shortened(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        None => text.to_owned(),
        Some(_) => text.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
    }
}

/// "; did you mean `x`?" for the candidate nearest to `wrong`, or nothing if there are no candidates.
pub fn suggestion<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = shortened(wrong, 80).to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong, &name.to_lowercase());
    candidates
        .into_iter()
        .map(|name| (likeness(name), name))
        .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)))
        .map_or_else(String::new, |(_, name)| format!("; did you mean `{name}`?"))
}
