use std::sync::Arc;

use setline_domain::problem::quoted;
use setline_domain::{Problem, ProblemKind};

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Trying again later may work.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    #[error("the name {0} is taken")]
    NameTaken(String),
    #[error("no history partition covers this moment")]
    NoPartition,
    #[error("{0}")]
    Query(Arc<sqlx::Error>),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls};
        let transient = match &error {
            Database(refusal) => {
                let code = refusal.code().unwrap_or_default();
                if code == "23514" && refusal.constraint().is_none() {
                    return Self::NoPartition;
                }
                // Connection, read-only standby, deadlock, resources, lock time-out, shutdown, I/O.
                ["08", "25", "40", "53", "55", "57", "58"].iter().any(|class| code.starts_with(class))
            }
            other => matches!(other, Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed),
        };
        if transient { Self::Unavailable(error.to_string()) } else { Self::Query(Arc::new(error)) }
    }
}

/// Reads the error of a statement that saves something under `name`.
pub(crate) fn naming(name: &str) -> impl FnOnce(sqlx::Error) -> StoreError {
    move |error| match error.as_database_error().and_then(|refusal| refusal.constraint()) {
        Some(index) if index.ends_with("_name") => StoreError::NameTaken(name.to_owned()),
        _ => error.into(),
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NameTaken(name) => Self::conflict(format!("{} is taken", quoted(&name))).within("name"),
            StoreError::Unavailable(_) | StoreError::NoPartition => {
                tracing::debug!(%error, "refusing a request");
                Self::new(ProblemKind::Unavailable, "the database is unavailable; try again shortly")
            }
            StoreError::Query(error) => {
                tracing::error!(%error, "a query failed");
                Self::new(ProblemKind::Internal, "a query failed; the server's log has the cause")
            }
        }
    }
}
