//! A resumable job that sends a stretch of history again.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::id::first_id_at;
use crate::time::Moment;
use crate::{ChannelId, Problem, ReplayId, ServiceId, UserId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "camelCase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum ReplayMode {
    /// Messages that are dead.
    #[default]
    Dead,
    /// Events that the channel wants but has no message for.
    Missed,
    /// Both, and delivered messages too.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "camelCase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum ReplayState {
    Running,
    Done,
    Canceled,
}

#[derive(Deserialize, ToSchema)]
pub struct ReplayInput {
    /// `dead` by default.
    pub mode: Option<ReplayMode>,
    /// Events published at or after this time.
    pub from: Moment,
    /// Events published before this time; now by default.
    pub to: Option<Moment>,
}

#[derive(Clone, Debug, Serialize, ToSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    pub id: ReplayId,
    pub service_id: ServiceId,
    pub user_id: Option<UserId>,
    pub channel_id: Option<ChannelId>,
    pub mode: ReplayMode,
    /// Started by resuming with `catchUp`.
    pub catch_up: bool,
    #[sqlx(rename = "from_time")]
    pub from: DateTime<Utc>,
    #[sqlx(rename = "to_time")]
    pub to: DateTime<Utc>,
    pub state: ReplayState,
    /// Messages queued so far.
    pub queued: i64,
    /// The share of the time range that is done, from 0 to 1.
    pub progress: f64,
    /// Everything up to this id is done.
    #[serde(skip)]
    pub reached: Uuid,
    pub created_at: DateTime<Utc>,
}

impl Replay {
    pub fn new(
        service_id: ServiceId,
        channel: Option<(UserId, ChannelId)>,
        input: &ReplayInput,
    ) -> Result<Self, Problem> {
        // Ids hold whole milliseconds, and this one is not over yet.
        let now = Utc::now() + chrono::TimeDelta::milliseconds(1);
        let (from, to) = (input.from.0, input.to.map_or(now, |to| to.0.min(now)));
        if from > to {
            return Err(Problem::invalid("from", "must be before `to`, and not in the future"));
        }
        Ok(Self {
            id: ReplayId(Uuid::now_v7()),
            service_id,
            user_id: channel.map(|(user, _)| user),
            channel_id: channel.map(|(_, channel)| channel),
            mode: input.mode.unwrap_or_default(),
            catch_up: false,
            from,
            to,
            state: ReplayState::Running,
            queued: 0,
            progress: 0.0,
            reached: first_id_at(from),
            created_at: now,
        })
    }
}
