//! Making partitions ahead, and letting go of what is old.

use std::time::Duration;

use setline_runtime::task::Pass;
use sqlx::{query, query_scalar};

use crate::erasure::{BATCH, end_unfinished};
use crate::{Result, Store};

const DAY: Duration = Duration::from_secs(86_400);

impl Store {
    /// History outlives its retention by one slice at most. Kept for ever, it gets fewer and wider ones.
    pub async fn extend_history(&self, retention: Option<Duration>) -> Result<()> {
        let width = retention.map_or(7 * DAY, |retention| (retention / 8).min(DAY.max(retention / 50)));
        query("select extend_history(make_interval(secs => $1))")
            .bind(width.as_secs_f64())
            .execute(&self.general()?)
            .await?;
        Ok(())
    }

    pub async fn expire_unfinished(&self, retention: Duration) -> Result<Pass> {
        let expired = query(end_unfinished!(
            "select message_id from outbox where message_id < first_id_at(now() - make_interval(secs => $3))
             order by message_id limit $4 for update skip locked"
        ));
        let expired = expired.bind("dead").bind("expired").bind(retention.as_secs_f64()).bind(BATCH as i64);
        Ok(Pass::more_if(expired.execute(&self.pipeline()?).await?.rows_affected() == BATCH))
    }

    pub async fn retire_history(&self, retention: Duration) -> Result<Pass> {
        let retire = query_scalar("select retire_history(make_interval(secs => $1))").bind(retention.as_secs_f64());
        let retired: bool = retire.fetch_one(&self.general()?).await?;
        if retired {
            query(
                "with jobs as (delete from replays where state <> 'running' and stepped_at < now() - make_interval(secs => $1))
                 delete from rollups where day > '-infinity' and day < (now() - make_interval(secs => $1))::date",
            )
            .bind(retention.as_secs_f64())
            .execute(&self.general()?)
            .await?;
        }
        Ok(Pass::more_if(retired))
    }

    pub async fn forget_idempotency_keys(&self) -> Result<Pass> {
        let forgotten = query(
            "delete from idempotency_keys where key = any(array(
                 select key from idempotency_keys where event_id < first_id_at(now() - interval '25 hours')
                 order by event_id limit $1 for update skip locked))",
        );
        Ok(Pass::more_if(forgotten.bind(BATCH as i64).execute(&self.pipeline()?).await?.rows_affected() == BATCH))
    }
}
