//! The exchanges and queues.

use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, ExchangeKind, Result};
use setline_domain::ChannelId;

pub const EVENTS: &str = "setline.events";
pub const INTAKE: &str = "setline.intake";
pub const REJECTED: &str = "setline.rejected";
pub const MESSAGES: &str = "setline.messages";
/// Reaches every dispatcher, with bundles of tickets and those of channels that have no queue yet.
pub const UNROUTED: &str = "setline.unrouted";
pub const DEAD: &str = "setline.dead";
const DEAD_LETTERS: &str = "setline.dead-letters";

const MINUTE_MS: i32 = 60_000;

pub fn table<const N: usize>(entries: [(&str, AMQPValue); N]) -> FieldTable {
    let mut table = FieldTable::default();
    for (key, value) in entries {
        table.insert(key.into(), value);
    }
    table
}

pub fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub async fn declare(channel: &Channel) -> Result<()> {
    let declare_exchange = async |name: &str, kind, arguments| {
        let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
        channel.exchange_declare(name.into(), kind, durable, arguments).await
    };
    declare_exchange(UNROUTED, ExchangeKind::Fanout, table([])).await?;
    declare_exchange(MESSAGES, ExchangeKind::Topic, table([("alternate-exchange", text(UNROUTED))])).await?;
    for (name, exchange, argument) in [
        (INTAKE, Some(EVENTS), ("x-single-active-consumer", true.into())),
        (REJECTED, None, ("x-message-ttl", (7 * 24 * 60 * MINUTE_MS).into())),
        (DEAD_LETTERS, Some(DEAD), ("x-max-length", 100_000.into())),
    ] {
        // RabbitMQ 4 drops a message after 20 redeliveries, and 3.10 has no spelling for "no limit".
        let arguments = table([("x-queue-type", text("quorum")), ("x-delivery-limit", i32::MAX.into()), argument]);
        channel.queue_declare(name.into(), QueueDeclareOptions::durable(), arguments).await?;
        // After its queue, which is slow to make: an exchange with no queue confirms events and drops them.
        if let Some(exchange) = exchange {
            declare_exchange(exchange, ExchangeKind::Topic, table([])).await?;
            bind(channel, name.into(), exchange, "#").await?;
        }
    }
    Ok(())
}

/// A cluster keeps the names of a dead node's classic queues, so a name carries a generation.
pub async fn declare_channel_queue(channel: &Channel, id: ChannelId, generation: u32) -> Result<ShortString> {
    let name = ShortString::from(format!("setline.channel.{id}.{generation}"));
    let arguments = table([
        ("x-queue-type", text("classic")),
        ("x-max-length", 100.into()),
        ("x-expires", (15 * MINUTE_MS).into()),
    ]);
    channel.queue_declare(name.clone(), QueueDeclareOptions::durable(), arguments).await?;
    bind(channel, name.clone(), MESSAGES, &id.to_string()).await?;
    Ok(name)
}

/// A queue that lasts as long as this connection.
pub async fn declare_unrouted_queue(channel: &Channel) -> Result<ShortString> {
    let name = ShortString::from(format!("{UNROUTED}.{}", uuid::Uuid::now_v7()));
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    channel.queue_declare(name.clone(), exclusive, table([("x-max-length", 10_000.into())])).await?;
    bind(channel, name.clone(), UNROUTED, "").await?;
    Ok(name)
}

async fn bind(channel: &Channel, queue: ShortString, exchange: &str, key: &str) -> Result<()> {
    channel.queue_bind(queue, exchange.into(), key.into(), QueueBindOptions::default(), table([])).await
}
