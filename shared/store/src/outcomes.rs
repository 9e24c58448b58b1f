//! Recording what came of attempts: for their messages, and for their channels' health.

use setline_domain::health::{Health, Turn};
use setline_domain::history::Attempt;
use setline_domain::report::Fate;
use setline_domain::{ChannelId, MessageId, ServiceId};
use sqlx::{Connection, PgConnection, query, query_as};

use crate::{Result, Store, column};

#[derive(Clone, Debug)]
pub struct Outcome {
    pub message: MessageId,
    pub attempt: Attempt,
    pub fate: Fate,
}

#[derive(Clone, Debug)]
pub struct HealthUpdate {
    pub channel: ChannelId,
    pub health: Health,
    pub turns: Vec<Turn>,
}

/// A result counts only if no other was recorded since its message was loaded, so a repeated or
/// late one changes nothing. The exception is a success, which counts for as long as its round lasts.
///
/// It has no join: one planned while the outbox was empty would read all of it for each batch.
/// `$1` is sorted instead, and `width_bucket` finds a message's place in the arrays by bisection.
const RECORD: &str = "
    with finished as (
        delete from outbox
        where message_id = any($11)
          and (attempts + 1 = $2[width_bucket(message_id, $1)]
               or ($4[width_bucket(message_id, $1)] is null and round_start < $2[width_bucket(message_id, $1)]))
        returning *, attempts + 1 as number, width_bucket(message_id, $1) as n),
    retried as (
        update outbox set attempts = attempts + 1, due = $3[width_bucket(message_id, $1)]
        where message_id = any($12) and attempts + 1 = $2[width_bucket(message_id, $1)]
        returning *, attempts as number, width_bucket(message_id, $1) as n),
    counted as materialized (
        select message_id, service_id, user_id, channel_id, event_type_id, number, n, $7[n] as status, delivered
        from (select *, ($4[n] is null)::int as delivered from finished union all select *, 0 from retried) both_kinds),
    new_attempts as (
        insert into attempts (message_id, number, started_at, duration_ms, status, response, error, trace_id)
        select message_id, number, $5[n], $6[n], status, $8[n], $9[n], $10[n] from counted),
    tallied as (
        insert into tally_log select array(
            select tally_of(message_id, service_id, user_id, channel_id, event_type_id, status, delivered => delivered,
                            attempts => 1, failed_attempts => 1 - delivered, duration_ms => $6[n])
            from counted))
    select service_id, message_id, $4[n] from counted where $4[n] is not null";
/// Finding an element of an array of texts takes longer the longer the array is.
const OUTCOMES_A_STATEMENT: usize = 500;

impl Store {
    /// Safe to repeat after a failure.
    pub async fn record(&self, outcomes: &[Outcome], health: &[HealthUpdate]) -> Result<()> {
        let mut db = self.seat(|seats| &seats.record).await?;
        if health.is_empty() && outcomes.iter().all(|outcome| !matches!(outcome.fate, Fate::Dead(_))) {
            record_outcomes(&mut db, outcomes).await?;
        } else {
            let mut tx = db.begin().await?;
            record_outcomes(&mut tx, outcomes).await?;
            record_turns(&mut tx, health).await?;
            record_health(&mut tx, health).await?;
            tx.commit().await?;
        }
        db.keep();
        Ok(())
    }
}

async fn record_outcomes(db: &mut PgConnection, outcomes: &[Outcome]) -> Result<()> {
    let mut sorted: Vec<&Outcome> = outcomes.iter().collect();
    sorted.sort_unstable_by_key(|outcome| outcome.message);
    for outcomes in sorted.chunks(OUTCOMES_A_STATEMENT) {
        let (retrying, ending): (Vec<&Outcome>, Vec<&Outcome>) =
            outcomes.iter().partition(|outcome| matches!(outcome.fate, Fate::RetryAt(_)));
        let dead: Vec<(ServiceId, MessageId, String)> = query_as(RECORD)
            .bind(column(outcomes, |outcome| outcome.message))
            .bind(column(outcomes, |outcome| outcome.attempt.number))
            .bind(column(outcomes, |outcome| if let Fate::RetryAt(due) = outcome.fate { Some(due) } else { None }))
            .bind(column(
                outcomes,
                |outcome| if let Fate::Dead(why) = &outcome.fate { Some(why.as_str()) } else { None },
            ))
            .bind(column(outcomes, |outcome| outcome.attempt.started_at))
            .bind(column(outcomes, |outcome| outcome.attempt.duration_ms))
            .bind(column(outcomes, |outcome| outcome.attempt.status))
            .bind(column(outcomes, |outcome| outcome.attempt.response.as_deref()))
            .bind(column(outcomes, |outcome| outcome.attempt.error.as_deref()))
            .bind(column(outcomes, |outcome| outcome.attempt.trace_id.as_deref()))
            .bind(column(&ending, |outcome| outcome.message))
            .bind(column(&retrying, |outcome| outcome.message))
            .fetch_all(&mut *db)
            .await?;
        mark_dead(db, dead).await?;
    }
    Ok(())
}

async fn mark_dead(db: &mut PgConnection, mut dead: Vec<(ServiceId, MessageId, String)>) -> Result<()> {
    if dead.is_empty() {
        return Ok(());
    }
    dead.sort_unstable_by_key(|(_, message, _)| *message);
    query(
        "update messages set ended = 'dead', reason = $3[width_bucket(id, $2)]
         where service_id = any($1) and id = any($2) and id between $2[1] and $2[cardinality($2)]",
    )
    .bind(column(&dead, |(service, ..)| *service))
    .bind(column(&dead, |(_, message, _)| *message))
    .bind(column(&dead, |(.., reason)| reason.as_str()))
    .execute(db)
    .await?;
    Ok(())
}

/// Disables channels and tells subscribers, unless someone has given the channel a fresh start meanwhile.
async fn record_turns(db: &mut PgConnection, updates: &[HealthUpdate]) -> Result<()> {
    let turns: Vec<_> = updates.iter().flat_map(|update| update.turns.iter().map(move |turn| (update, turn))).collect();
    if turns.is_empty() {
        return Ok(());
    }
    query(
        "with turns as materialized (
             select t.*, c.service_id, c.user_id
             from unnest($1, $2, $3, $4, $5) with ordinality t (channel_id, epoch, event_type, reason, disables, n)
             join channel_health h on h.channel_id = t.channel_id and h.epoch = t.epoch
             join channels c on c.id = t.channel_id),
         disabled as (
             update channels c set disabled_reason = t.reason, version = c.version + 1 from turns t
             where c.id = t.channel_id and t.disables and c.disabled_reason is null returning t.n)
         insert into notices (audience, event_type, service_id, user_id, channel_id, reason)
         select 'subscribers', event_type, service_id, user_id, channel_id, reason from turns
         where not disables or n in (select n from disabled) order by n",
    )
    .bind(column(&turns, |(update, _)| update.channel))
    .bind(column(&turns, |(update, _)| update.health.epoch))
    .bind(column(&turns, |(_, turn)| turn.event_type().name()))
    .bind(column(&turns, |(_, turn)| turn.reason()))
    .bind(column(&turns, |(_, turn)| matches!(turn, Turn::Disabled(_))))
    .execute(db)
    .await?;
    Ok(())
}

async fn record_health(db: &mut PgConnection, updates: &[HealthUpdate]) -> Result<()> {
    query(
        "update channel_health h
         set (failures, unreachable, failing_since, alarmed, last_error, hold_until, last_started_at)
           = (u.failures, u.unreachable, u.failing_since, u.alarmed, u.last_error, u.hold_until, u.last_started_at)
         from unnest($1, $2, $3, $4, $5, $6, $7, $8, $9)
              u (channel_id, epoch, failures, unreachable, failing_since, alarmed, last_error, hold_until, last_started_at)
         where h.channel_id = u.channel_id and h.epoch = u.epoch",
    )
    .bind(column(updates, |update| update.channel))
    .bind(column(updates, |update| update.health.epoch))
    .bind(column(updates, |update| update.health.failures))
    .bind(column(updates, |update| update.health.unreachable))
    .bind(column(updates, |update| update.health.failing_since))
    .bind(column(updates, |update| update.health.alarmed))
    .bind(column(updates, |update| update.health.last_error.as_deref()))
    .bind(column(updates, |update| update.health.hold_until))
    .bind(column(updates, |update| update.health.last_started_at))
    .execute(db)
    .await?;
    Ok(())
}
