//! The dispatcher's side of the outbox: finding due messages, and recording what came of them.

use std::time::{Duration, SystemTime};

use setline_domain::event::Event;
use setline_domain::health::{Health, Turn};
use setline_domain::history::Attempt;
use setline_domain::id::first_id_at;
use setline_domain::report::Fate;
use setline_domain::{ChannelId, EventId, MessageId, ServiceId, Timestamp};
use sqlx::{Connection, FromRow, PgConnection, Row, query, query_as};

use crate::{Result, Store, column};

/// A lane's request for its next messages.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub channel: ChannelId,
    /// Nothing due before this is left, so the search starts here, past the rows deleted lately.
    pub since: Timestamp,
    pub limit: usize,
    pub ordered: bool,
}

#[derive(Clone, Debug, PartialEq, FromRow)]
pub struct Waiting {
    pub message_id: MessageId,
    pub due: Timestamp,
    pub size: i32,
    pub attempts: i32,
    pub round_start: i32,
}

/// The answer to a [`Want`]: the earliest messages, due or not, and the channel's version at that moment.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub version: i64,
    pub waiting: Vec<Waiting>,
    /// The events of some of them, if any were asked for.
    pub events: Vec<Event>,
}

/// A channel that has a message due soon.
#[derive(Clone, Debug, FromRow)]
pub struct Head {
    pub channel_id: ChannelId,
    pub due: Timestamp,
    pub version: i64,
}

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

/// Only recent events come with an offer, so that the look-up opens one partition and not all.
const RECENTLY: Duration = Duration::from_secs(60);

const OFFER: &str = "
    select want.n, c.version, o.*, e.*
    from (select unnest($1), unnest($2), unnest($3), unnest($4), generate_subscripts($1, 1))
         want (channel_id, since, room, ordered, n)
    join channels c on c.id = want.channel_id
    left join lateral (
        (select message_id, due, size, attempts, round_start from outbox
         where not want.ordered and channel_id = want.channel_id and due >= want.since
           and message_id not in (select unnest($5))
         order by due, position limit want.room)
        union all
        (select message_id, due, size, attempts, round_start from outbox
         where want.ordered and channel_id = want.channel_id order by position limit 1)
    ) o on true
    left join lateral (
        select id, service_id, user_id, event_type_id, event_type, test, erased, traceparent, idempotency_key,
               title, body, url, tags, payload, id_time(id) as created_at
        from events
        where o.size < $6 and o.due <= now() and service_id = c.service_id and id = event_of(o.message_id) and id between $7 and $8
        limit 1
    ) e on true";

/// A result counts only if no other was recorded since its message was loaded, so a repeated or
/// late one changes nothing. The exception is a success, which counts for as long as its round lasts.
const RECORD: &str = "
    with results as materialized (
        select * from (select unnest($1), unnest($2), unnest($3), unnest($4), unnest($5),
                              unnest($6), unnest($7), unnest($8), unnest($9), unnest($10))
             r (message_id, number, retry_at, dead_reason, started_at, duration_ms, status, response, error, trace_id)),
    finished as (
        delete from outbox o using results r
        where o.message_id = r.message_id and r.retry_at is null
          and (o.attempts + 1 = r.number or (r.dead_reason is null and o.round_start < r.number))
        returning r.*, o.attempts + 1 as counted_as, o.service_id, o.user_id, o.channel_id, o.event_type_id),
    retried as (
        update outbox o set attempts = r.number, due = r.retry_at from results r
        where o.message_id = r.message_id and r.retry_at is not null and o.attempts + 1 = r.number
        returning r.*, r.number as counted_as, o.service_id, o.user_id, o.channel_id, o.event_type_id),
    counted as materialized (
        select *, (retry_at is null and dead_reason is null)::int as delivered
        from (select * from finished union all select * from retried) both_kinds),
    new_attempts as (
        insert into attempts (message_id, number, started_at, duration_ms, status, response, error, trace_id)
        select message_id, counted_as, started_at, duration_ms, status, response, error, trace_id from counted),
    tallied as (
        insert into tally_log select array(
            select tally_of(message_id, service_id, user_id, channel_id, event_type_id, status, delivered => delivered,
                            attempts => 1, failed_attempts => 1 - delivered, duration_ms => duration_ms)
            from counted))
    select service_id, message_id, dead_reason from finished where dead_reason is not null";

impl Store {
    /// An offer for each want. Messages in `held` are left out. Recent events that are smaller
    /// than `with_events_below` come along, once for each of their messages.
    pub async fn offers(&self, wants: &[Want], held: &[MessageId], with_events_below: usize) -> Result<Vec<Offer>> {
        let now = Timestamp::from(SystemTime::now());
        let mut db = self.seat(|seats| &seats.offer).await?;
        let rows = query(OFFER)
            .bind(column(wants, |want| want.channel))
            .bind(column(wants, |want| want.since))
            .bind(column(wants, |want| want.limit as i64))
            .bind(column(wants, |want| want.ordered))
            .bind(held)
            .bind(with_events_below as i32)
            .bind(first_id_at(now - RECENTLY))
            .bind(first_id_at(now + RECENTLY))
            .fetch_all(&mut *db)
            .await?;
        db.keep();
        let mut offers = vec![Offer::default(); wants.len()];
        for row in &rows {
            let offer = &mut offers[row.try_get::<i32, _>(0)? as usize - 1];
            offer.version = row.try_get(1)?;
            if row.try_get::<Option<MessageId>, _>(2)?.is_some() {
                offer.waiting.push(Waiting::from_row(row)?);
            }
            if row.try_get::<Option<EventId>, _>("id")?.is_some() {
                offer.events.push(Event::from_row(row)?);
            }
        }
        Ok(offers)
    }

    /// The open channels in these shards that have a message due before `horizon`.
    pub async fn heads(&self, shards: &[u8], horizon: Timestamp) -> Result<Vec<Head>> {
        Ok(query_as(
            "select h.channel_id, h.due, c.version from outbox_heads h join channels c on c.id = h.channel_id
             where h.due < $2 and position(substring(uuid_send(h.channel_id) from 16) in $1) > 0
               and c.deleted_at is null and c.paused_at is null and c.disabled_reason is null and c.confirmed",
        )
        .bind(shards)
        .bind(horizon)
        .fetch_all(&self.pipeline()?)
        .await?)
    }

    pub async fn events_to_send(&self, ids: &[(ServiceId, EventId)]) -> Result<Vec<Event>> {
        let events = column(ids, |(_, event)| *event);
        let mut db = self.seat(|seats| &seats.load).await?;
        // The range keeps the query from opening every partition.
        let loaded = query_as(
            "select e.*, id_time(e.id) as created_at from (select unnest($1), unnest($2)) wanted (service_id, id),
             lateral (select * from events where service_id = wanted.service_id and id = wanted.id
                                             and id between $3 and $4 limit 1) e",
        )
        .bind(column(ids, |(service, _)| *service))
        .bind(&events)
        .bind(events.iter().min())
        .bind(events.iter().max())
        .fetch_all(&mut *db)
        .await?;
        db.keep();
        Ok(loaded)
    }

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
    let dead: Vec<(ServiceId, MessageId, String)> = query_as(RECORD)
        .bind(column(outcomes, |outcome| outcome.message))
        .bind(column(outcomes, |outcome| outcome.attempt.number))
        .bind(column(outcomes, |outcome| if let Fate::RetryAt(due) = outcome.fate { Some(due) } else { None }))
        .bind(column(
            outcomes,
            |outcome| if let Fate::Dead(reason) = &outcome.fate { Some(reason.as_str()) } else { None },
        ))
        .bind(column(outcomes, |outcome| outcome.attempt.started_at))
        .bind(column(outcomes, |outcome| outcome.attempt.duration_ms))
        .bind(column(outcomes, |outcome| outcome.attempt.status))
        .bind(column(outcomes, |outcome| outcome.attempt.response.as_deref()))
        .bind(column(outcomes, |outcome| outcome.attempt.error.as_deref()))
        .bind(column(outcomes, |outcome| outcome.attempt.trace_id.as_deref()))
        .fetch_all(&mut *db)
        .await?;
    if !dead.is_empty() {
        query(
            "update messages m set ended = 'dead', reason = d.reason from unnest($1, $2, $3) d (service_id, id, reason)
             where m.service_id = d.service_id and m.id = d.id",
        )
        .bind(column(&dead, |(service, ..)| *service))
        .bind(column(&dead, |(_, message, _)| *message))
        .bind(column(&dead, |(.., reason)| reason.as_str()))
        .execute(db)
        .await?;
    }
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
