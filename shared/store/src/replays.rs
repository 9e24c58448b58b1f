//! Replay jobs, and the steps that they take through history.

use setline_domain::access::Scope;
use setline_domain::event::Event;
use setline_domain::history::{Page, Window};
use setline_domain::id::first_id_at;
use setline_domain::replay::{Replay, ReplayState};
use setline_domain::{ChannelId, MessageId, ReplayId, Timestamp};
use sqlx::{FromRow, PgConnection, query, query_as, query_scalar};
use uuid::Uuid;

use crate::publish::NewMessage;
use crate::requeue::{Queued, create, revive};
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

impl Change {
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
        lock_channel_of(&mut self.tx, id).await?;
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

    /// A replay's next events. Tests and erased events are never sent again. Each has the name
    /// that its type has now, because channels follow a type when it is renamed.
    pub async fn events_to_replay(&self, replay: &Replay) -> Result<Vec<Event>> {
        #[derive(FromRow)]
        struct Found {
            #[sqlx(flatten)]
            event: Event,
            name_now: String,
        }
        let found: Vec<Found> = query_as(
            "select *, id_time(id) as created_at,
                    coalesce((select name from event_types where id = event_type_id), event_type) as name_now
             from (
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
        .await?;
        Ok(found.into_iter().map(|Found { event, name_now }| Event { event_type: name_now, ..event }).collect())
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
        if step.reached.is_none() {
            lock_channel_of(&mut tx, replay.id).await?;
        }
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

/// Whoever will end a job locks its channel first, as deleting the channel does, or the two would deadlock.
async fn lock_channel_of(db: &mut PgConnection, id: ReplayId) -> Result<()> {
    let sql = "select from channels where id = (select channel_id from replays where id = $1) for no key update";
    query(sql).bind(id).execute(db).await?;
    Ok(())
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
