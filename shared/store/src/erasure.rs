//! Ending unfinished messages without an attempt, and erasing content. Both go in bounded
//! batches, so that a large one holds no lock for long and can be finished by another replica.

use setline_domain::catalog::OPERATOR;
use setline_domain::{EventId, ServiceId, UserId};
use setline_runtime::task::Pass;
use sqlx::{PgConnection, query, query_as};
use uuid::Uuid;

use crate::{Change, Result, Store};

pub(crate) const BATCH: u64 = 2_000;

/// Ends the outbox rows that `$chosen` selects with the state `$1` and the reason `$2`. A join
/// that was planned while a table was empty would read all of it, so the ids go by array.
macro_rules! end_unfinished {
    ($chosen:literal) => {
        concat!(
            "with taken as (delete from outbox where message_id = any(array(", $chosen, ")) returning service_id, message_id)
             update messages set ended = $1, reason = $2
             where service_id = any(array(select service_id from taken)) and id = any(array(select message_id from taken))"
        )
    };
}
pub(crate) use end_unfinished;

/// A user's next events and the operator's, and whether each concerns that user. The operator's
/// copy of an operational event has the reason for a failure, which may name the receiver's host.
const NEXT_EVENTS: &str = "
    (select id, true from events where user_id = $1 and id > $2 order by id limit 500)
    union all
    (select id, case when event_type like 'setline.%' and not erased and not test
                     then position(convert_to($1::text, 'UTF8') in payload) > 0 else false end
     from events
     where user_id = (select id from users where service_id = $3 and name = $4 and deleted_at is null)
       and id > greatest($2, first_id_at(id_time($1)))
     order by id limit 500)
    order by id limit 500";

impl Store {
    pub async fn cancel_for_deleted_channels(&self) -> Result<Pass> {
        let canceled = query(end_unfinished!(
            "select o.message_id from outbox_heads h join channels c on c.id = h.channel_id and c.deleted_at is not null,
             lateral (select message_id from outbox where channel_id = c.id order by position limit $3 for update skip locked) o limit $3"
        ));
        let canceled = canceled
            .bind("canceled")
            .bind("the channel was deleted")
            .bind(BATCH as i64)
            .execute(&self.pipeline()?)
            .await?;
        Ok(Pass::more_if(canceled.rows_affected() == BATCH))
    }

    /// Erases the next events of `only`, or of any user whose erasure is under way.
    pub async fn continue_erasure(&self, only: Option<UserId>) -> Result<Pass> {
        let mut tx = self.pipeline()?.begin().await?;
        let sql = "select service_id, id, erased_up_to from users where erased_up_to is not null and ($1 is null or id = $1) limit 1 for update";
        let Some((service, user, done)): Option<(ServiceId, UserId, Uuid)> =
            query_as(sql).bind(only).fetch_optional(&mut *tx).await?
        else {
            return Ok(Pass::Done);
        };
        if done.is_nil() {
            self.settle_publishes().await?;
            let sql = "update notices set reason = 'erased' where user_id = $1 and reason <> 'expired'";
            query(sql).bind(user).execute(&mut *tx).await?;
        }
        let next: Vec<(EventId, bool)> =
            query_as(NEXT_EVENTS).bind(user).bind(done).bind(service).bind(OPERATOR).fetch_all(&mut *tx).await?;
        let events: Vec<EventId> = next.iter().filter(|(_, concerns_user)| *concerns_user).map(|(id, _)| *id).collect();
        erase_events(&mut tx, service, &events).await?;
        query("update users set erased_up_to = $2 where id = $1")
            .bind(user)
            .bind(next.last().map(|(id, _)| id))
            .execute(&mut *tx)
            .await?;
        tx.commit().await?;
        Ok(Pass::More)
    }
}

impl Change {
    pub async fn erase_event(&mut self, service: ServiceId, event: EventId) -> Result<()> {
        erase_events(&mut self.tx, service, &[event]).await
    }

    /// A deleted user's name may itself be an address, and its keys may be named after people.
    pub async fn start_erasure(&mut self, user: UserId) -> Result<()> {
        query(
            "with links as (update keys set name = 'erased' where user_id = $1 returning id),
                  entries as (update audit_log set actor = 'erased' where service_id = (select service_id from users where id = $1)
                                and user_id = $1 and key_id is not null and key_id not in (select id from keys where user_id is null))
             update users set name = 'erased-' || id, description = null, erased_up_to = $2 where id = $1",
        )
        .bind(user)
        .bind(Uuid::nil())
        .execute(&mut *self.tx)
        .await?;
        Ok(())
    }
}

async fn erase_events(db: &mut PgConnection, service: ServiceId, events: &[EventId]) -> Result<()> {
    // First, so that no attempt in flight can record a response afterwards.
    query(end_unfinished!(
        "select o.message_id from unnest($3) e (id),
         lateral (select message_id from outbox where message_id between e.id and last_message_of(e.id) offset 0) o"
    ))
    .bind("canceled")
    .bind("the payload was erased")
    .bind(events)
    .execute(&mut *db)
    .await?;
    query(
        // An error with no status may name the receiver's host, and so may a reason made from one.
        "with responses as (
             update attempts a set response = null, error = case when status is null then 'erased' else error end
             from unnest($2) e (id)
             where a.message_id between e.id and last_message_of(e.id) and (a.response is not null or a.status is null)),
         reasons as (
             update messages m set reason = 'erased' from unnest($2) e (id)
             where m.service_id = $1 and m.id between e.id and last_message_of(e.id) and m.ended = 'dead' and m.reason <> 'expired')
         update events set erased = true, size = 0, payload = null, title = null, body = null, url = null, tags = '[]', idempotency_key = null
         where service_id = $1 and id = any($2)",
    )
    .bind(service)
    .bind(events)
    .execute(db)
    .await?;
    Ok(())
}
