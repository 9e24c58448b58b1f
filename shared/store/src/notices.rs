//! What is still to be told: dead letters for the broker, and operational events for subscribers.

use serde::Serialize;
use setline_domain::{ChannelId, EventId, MessageId, ServiceId, Timestamp, UserId};
use sqlx::{FromRow, query, query_as};
use uuid::Uuid;

use crate::{Result, Store, column};

pub const NOTICES_AT_ONCE: usize = 500;

#[derive(Clone, Copy, Debug, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Audience {
    Broker,
    Subscribers,
}

/// Serialised, it is the body of a dead letter and the payload of an operational event.
#[derive(Debug, Serialize, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    #[serde(skip)]
    pub id: Uuid,
    #[serde(skip)]
    serial: i64,
    #[serde(skip)]
    pub kind: String,
    #[serde(skip)]
    pub traceparent: Option<String>,
    pub service_id: ServiceId,
    pub service: String,
    pub user_id: UserId,
    pub channel_id: ChannelId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_id: Option<EventId>,
    /// The type of the dead message's event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub occurred_at: Timestamp,
}

impl Store {
    /// The oldest notices. Unless they are deleted in time, they are handed out again.
    pub async fn claim_notices(&self, audience: Audience) -> Result<Vec<Notice>> {
        Ok(query_as(
            "with next as materialized (
                 select serial from notices where audience = $1 and claimed_until < now() order by serial limit $2 for update skip locked),
             claimed as (
                 update notices n set claimed_until = now() + interval '15 seconds' from next
                 where n.audience = $1 and n.serial = next.serial returning n.*)
             select n.id, n.serial, n.event_type as kind, n.service_id, s.name as service, n.user_id, n.channel_id, n.message_id,
                    event_of(n.message_id) as event_id, e.event_type, e.traceparent, n.reason, n.created_at as occurred_at
             from claimed n
             join services s on s.id = n.service_id
             left join lateral (select * from events where service_id = n.service_id and id = event_of(n.message_id) limit 1) e on true
             order by n.serial",
        )
        .bind(audience)
        .bind(NOTICES_AT_ONCE as i64)
        .fetch_all(&self.pipeline()?)
        .await?)
    }

    pub async fn delete_notices(&self, audience: Audience, told: &[Notice]) -> Result<()> {
        let sql = "delete from notices where audience = $1 and serial = any($2)";
        query(sql).bind(audience).bind(column(told, |notice| notice.serial)).execute(&self.pipeline()?).await?;
        Ok(())
    }
}
