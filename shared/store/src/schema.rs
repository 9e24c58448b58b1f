//! Migrations, and the check that a server's database has them.

use anyhow::{Context, bail};
use setline_runtime::task::Backoff;
use sqlx::migrate::Migrator;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};
use tokio::time::{Duration, Instant, timeout};

use crate::{DatabaseSettings, Store, StoreError};

/// Long enough for a database that is started together with us.
const START_UP_PATIENCE: Duration = Duration::from_secs(10);

impl Store {
    /// Safe to repeat, and to run twice at once: the migrator holds a lock.
    pub async fn migrate(settings: &DatabaseSettings) -> anyhow::Result<()> {
        let mut connection = first_connection(&settings.options()?).await?;
        if connection.server_version_num().is_some_and(|version| version < 150_000) {
            bail!("SETLINE_DATABASE_URL: Setline needs PostgreSQL 15 or later");
        }
        migrator().run_direct(None, &mut connection, false).await.context("cannot migrate the database")
    }
}

fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!();
    // An older replica may restart while a newer release rolls out.
    migrator.set_ignore_missing(true);
    migrator
}

pub(crate) async fn first_connection(options: &PgConnectOptions) -> anyhow::Result<PgConnection> {
    let (deadline, mut backoff) = (Instant::now() + START_UP_PATIENCE, Backoff::default());
    loop {
        let attempt = timeout(START_UP_PATIENCE, options.connect()).await;
        match attempt.context("SETLINE_DATABASE_URL: the database does not answer")?.map_err(StoreError::from) {
            Err(StoreError::Unavailable(_)) if Instant::now() < deadline => backoff.wait().await,
            outcome => return outcome.context("SETLINE_DATABASE_URL: cannot connect"),
        }
    }
}

/// A newer schema passes, because old replicas go on running while a release rolls out.
pub(crate) async fn check(connection: &mut PgConnection) -> anyhow::Result<()> {
    let applied = sqlx::query_scalar::<_, Option<i64>>("select max(version) from _sqlx_migrations where success");
    if applied.fetch_one(connection).await.ok().flatten() < migrator().iter().map(|migration| migration.version).max() {
        bail!("the database in SETLINE_DATABASE_URL is not up to date; run `setline migrate`");
    }
    Ok(())
}
