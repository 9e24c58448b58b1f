//! Putting messages back into the outbox: resends, and the steps of replay jobs.

use setline_domain::access::Scope;
use setline_domain::event::Event;
use setline_domain::history::{Page, Window};
use setline_domain::id::first_id_at;
use setline_domain::replay::{Replay, ReplayState};
use setline_domain::{ChannelId, MessageId, ReplayId, ServiceId, Timestamp};
use sqlx::{FromRow, PgConnection, query, query_as, query_scalar};
use uuid::Uuid;

use crate::publish::NewMessage;
use crate::{Change, Result, Store, column};

const STEP_ROWS: i64 = 500;
const STEP_BYTES: i64 = 8 << 20;

#[derive(Debug, FromRow)]
pub struct Resumed {
    pub channel: ChannelId,
    pub paused_at: Option<Timestamp>,
}

/// What one step of a replay does.
#[derive(Default)]
pub struct Step {
    pub revive: Vec<MessageId>,
    /// Those that exist already are left alone.
    pub create: Vec<NewMessage>,
    /// The last id that this step covers; `None` when there was nothing left.
    pub reached: Option<Uuid>,
}

/// The channel of each message that was queued, and the time from which it is due.
pub type Queued = Vec<(ChannelId, Timestamp)>;

impl Change {
    /// A pending message gets one extra attempt, now; a finished one starts a new round.
    pub async fn resend(&mut self, service: ServiceId, channel: ChannelId, message: MessageId) -> Result<Queued> {
        let sql = "update outbox set due = least(due, now()), round_start = round_start + (due > now())::int
                   where message_id = $1 returning channel_id, due";
        let mut queued: Queued = query_as(sql).bind(message).fetch_all(&mut *self.tx).await?;
        if queued.is_empty() {
            queued = revive(&mut self.tx, service, &[message]).await?;
        }
        // This ends a lane's wait for its next probe.
        query("update channels set version = version + 1 where id = $1").bind(channel).execute(&mut *self.tx).await?;
        Ok(queued)
    }

    pub async fn start_replay(&mut self, replay: &Replay) -> Result<()> {
        query(
            "insert into replays (id, service_id, user_id, channel_id, mode, catch_up, from_time, to_time, reached)
             values ($1, $2, $3, $4, $5, false, $6, $7, $8)",
        )
        .bind(replay.id)
        .bind(replay.service_id)
        .bind(replay.user_id)
        .bind(replay.channel_id)
        .bind(replay.mode)
        .bind(replay.from)
        .bind(replay.to)
        .bind(replay.reached)
        .execute(&mut *self.tx)
        .await?;
        Ok(())
    }

    /// Starts a job for each channel that was paused. Its range has no end until its first step,
    /// by when the resume is committed and no more events can be missed.
    pub async fn start_catch_ups(&mut self, resumed: &[Resumed]) -> Result<Vec<ReplayId>> {
        Ok(query_scalar(
            "insert into replays (id, service_id, user_id, channel_id, mode, catch_up, from_time, to_time, reached)
             select r.id, c.service_id, c.user_id, c.id, 'missed', true, r.paused_at, r.paused_at, first_id_at(r.paused_at)
             from unnest($1, $2, $3) r (id, channel_id, paused_at) join channels c on c.id = r.channel_id
             where r.paused_at is not null returning id",
        )
        .bind(column(resumed, |_| Uuid::now_v7()))
        .bind(column(resumed, |resumed| resumed.channel))
        .bind(column(resumed, |resumed| resumed.paused_at))
        .fetch_all(&mut *self.tx)
        .await?)
    }

    pub async fn cancel_replay(&mut self, id: ReplayId) -> Result<()> {
        end(&mut self.tx, id, ReplayState::Canceled).await
    }
}

impl Store {
    pub async fn replays(&self, scope: Scope, only: Option<ReplayId>, window: Window) -> Result<Page<Replay>> {
        let replays = query_as(
            "select * from replays where service_id = $1 and ($2 is null or user_id = $2) and ($3 is null or id = $3) and id < $4
             order by id desc limit $5",
        )
        .bind(scope.service_id)
        .bind(scope.user_id)
        .bind(only)
        .bind(window.below)
        .bind(window.fetch())
        .fetch_all(&self.general()?)
        .await?;
        Ok(window.page(replays, |replay: &Replay| replay.id.0))
    }

    /// The running job that has waited longest, so that a long one holds up no other. A catch-up
    /// gets its end here, with two seconds to spare for replicas whose clocks are ahead.
    pub async fn next_replay(&self) -> Result<Option<Replay>> {
        Ok(query_as(
            "update replays set stepped_at = now(),
                    to_time = case when catch_up and to_time = from_time then now() + interval '2 seconds' else to_time end
             where id = (select id from replays where state = 'running' order by stepped_at limit 1 for update skip locked)
             returning *",
        )
        .fetch_optional(&self.general()?)
        .await?)
    }

    /// A replay's next events. Tests and erased events are never sent again.
    pub async fn events_to_replay(&self, replay: &Replay) -> Result<Vec<Event>> {
        Ok(query_as(
            "select *, id_time(id) as created_at from (
                 select *, sum(size) over (order by id) - size as bytes_before from (
                     select * from events
                     where service_id = $1 and ($2 is null or user_id = $2) and id > $3 and id < $4 and not test and not erased
                     order by id limit $5) page) sized
             where bytes_before < $6 order by id",
        )
        .bind(replay.service_id)
        .bind(replay.user_id)
        .bind(replay.reached)
        .bind(first_id_at(replay.to))
        .bind(STEP_ROWS)
        .bind(STEP_BYTES)
        .fetch_all(&self.general()?)
        .await?)
    }

    /// A replay's next dead messages or, given `through`, all its messages up to there.
    pub async fn messages_to_replay(&self, replay: &Replay, through: Option<MessageId>) -> Result<Vec<MessageId>> {
        Ok(query_scalar(
            "select id from messages
             where service_id = $1 and ($2 is null or user_id = $2) and ($3 is null or channel_id = $3) and id > $4 and id < $5
               and (($6 is null and ended = 'dead') or id <= $6)
             order by id limit $7",
        )
        .bind(replay.service_id)
        .bind(replay.user_id)
        .bind(replay.channel_id)
        .bind(replay.reached)
        .bind(first_id_at(replay.to))
        .bind(through)
        .bind(through.is_none().then_some(STEP_ROWS))
        .fetch_all(&self.general()?)
        .await?)
    }

    /// Does a step and moves the job past it, together. A step that another replica did first does nothing.
    pub async fn step_replay(&self, replay: &Replay, step: &Step) -> Result<Queued> {
        let mut tx = self.pipeline()?.begin().await?;
        let sql = "select from replays where id = $1 and reached = $2 and state = 'running' for update";
        if query(sql).bind(replay.id).bind(replay.reached).fetch_optional(&mut *tx).await?.is_none() {
            return Ok(Queued::new());
        }
        let mut queued = revive(&mut tx, replay.service_id, &step.revive).await?;
        queued.extend(create(&mut tx, replay.service_id, &step.create).await?);
        match step.reached {
            None => end(&mut tx, replay.id, ReplayState::Done).await?,
            Some(reached) => {
                query(
                    "update replays set reached = $2, queued = queued + $3, progress = greatest(0, least(1,
                         extract(epoch from id_time($2) - from_time) / greatest(0.001, extract(epoch from to_time - from_time))))
                     where id = $1",
                )
                .bind(replay.id)
                .bind(reached)
                .bind(queued.len() as i64)
                .execute(&mut *tx)
                .await?;
            }
        }
        tx.commit().await?;
        Ok(queued)
    }
}

/// The new version frees an ordered channel that was waiting for its catch-up.
async fn end(db: &mut PgConnection, id: ReplayId, state: ReplayState) -> Result<()> {
    query(
        "with ended as (
             update replays set state = $2, progress = case when $2 = 'done' then 1 else progress end
             where id = $1 and state = 'running' returning channel_id)
         update channels set version = version + 1 where id = (select channel_id from ended)",
    )
    .bind(id)
    .bind(state)
    .execute(db)
    .await?;
    Ok(())
}

/// Gives finished messages a new round, unless their channel or their content is gone.
async fn revive(db: &mut PgConnection, service: ServiceId, messages: &[MessageId]) -> Result<Queued> {
    // Locked first, so that the next statement sees every attempt of their earlier rounds.
    let lock = "select from messages where service_id = $1 and id = any($2) order by id for update";
    query(lock).bind(service).bind(messages).execute(&mut *db).await?;
    Ok(query_as(
        "with finished as materialized (
             select m.*, e.position, e.size, (select coalesce(max(number), 0) from attempts where message_id = m.id) as attempts
             from unnest($2) wanted (id),
             lateral (select * from messages where service_id = $1 and id = wanted.id limit 1) m,
             lateral (select * from events where service_id = $1 and id = event_of(m.id) limit 1) e
             where not e.erased and not m.test
               and (select deleted_at from channels where id = m.channel_id) is null
               and (select true from outbox where message_id = m.id) is null),
         reopened as (
             update messages m set ended = null, reason = null from finished f
             where m.service_id = $1 and m.id = f.id and f.ended is not null),
         uncounted as (
             insert into tally_log select array(
                 select tally_of(id, service_id, user_id, channel_id, event_type_id, delivered => -1) from finished where ended is null))
         insert into outbox (message_id, service_id, user_id, channel_id, event_type_id, position, size, attempts, round_start)
         select id, service_id, user_id, channel_id, event_type_id, position, size, attempts, attempts from finished
         returning channel_id, due",
    )
    .bind(service)
    .bind(messages)
    .fetch_all(db)
    .await?)
}

async fn create(db: &mut PgConnection, service: ServiceId, messages: &[NewMessage]) -> Result<Queued> {
    Ok(query_as(
        "with created as (
             insert into messages (id, service_id, user_id, channel_id, event_type_id, ended, reason)
             select m.id, $1, e.user_id, m.channel_id, e.event_type_id, case when m.failure is not null then 'dead' end, m.failure
             from unnest($2, $3, $4) m (id, channel_id, failure),
             lateral (select * from events where service_id = $1 and id = event_of(m.id) and not erased limit 1) e
             on conflict do nothing returning *),
         counted as (
             insert into tally_log select array(
                 select tally_of(id, service_id, user_id, channel_id, event_type_id, messages => 1) from created))
         insert into outbox (message_id, service_id, user_id, channel_id, event_type_id, position, size)
         select m.id, $1, m.user_id, m.channel_id, m.event_type_id, e.position, e.size
         from created m, lateral (select * from events where service_id = $1 and id = event_of(m.id) limit 1) e
         where m.ended is null
         returning channel_id, due",
    )
    .bind(service)
    .bind(column(messages, |message| message.id))
    .bind(column(messages, |message| message.channel))
    .bind(column(messages, |message| message.failure.as_deref()))
    .fetch_all(db)
    .await?)
}
