//! What Setline's PostgreSQL says about itself.

use anyhow::{Context, Result};
use sqlx::{Connection, PgConnection};

pub async fn connect(url: &str) -> Result<PgConnection> {
    PgConnection::connect(url).await.context("cannot connect to Setline's PostgreSQL")
}

/// The settings that most affect the figures.
pub async fn settings(url: &str) -> Result<String> {
    let query = "SELECT string_agg(name || ' ' || current_setting(name), ', ')
                 FROM unnest(ARRAY['server_version', 'fsync', 'synchronous_commit', 'shared_buffers', 'max_wal_size']) name";
    Ok(sqlx::query_scalar(query).fetch_one(&mut connect(url).await?).await?)
}

/// Bytes of write-ahead log since the server was made.
pub async fn wal_bytes(url: &str) -> Result<f64> {
    let query = "SELECT (pg_current_wal_lsn() - '0/0')::float8";
    Ok(sqlx::query_scalar(query).fetch_one(&mut connect(url).await?).await?)
}
