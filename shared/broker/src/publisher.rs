//! Publishing that is done only when a queue has the message on disk.

use std::pin::pin;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::types::ShortString;
use lapin::{BasicProperties, Confirmation};

use crate::Broker;
use crate::connection::{PATIENCE, Session, timely};

pub(crate) struct Publisher(Session);

pub(crate) struct Outgoing<'a> {
    pub routing_key: ShortString,
    pub body: &'a [u8],
    pub properties: BasicProperties,
}

impl Publisher {
    pub async fn connect(broker: &Broker, job: &str) -> Result<Self> {
        let session = broker.connect(job).await?;
        timely(session.channel.confirm_select(ConfirmSelectOptions::default())).await?;
        Ok(Self(session))
    }

    pub fn is_connected(&self) -> bool {
        self.0.channel.status().connected()
    }

    /// After an error, some may have been published.
    pub async fn publish(&self, exchange: &str, messages: Vec<Outgoing<'_>>) -> Result<()> {
        const PERSISTENT: u8 = 2;
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        let mut confirmations = pin!(try_join_all(messages.into_iter().map(|message| async move {
            let properties = message.properties.with_delivery_mode(PERSISTENT);
            self.0
                .channel
                .basic_publish(exchange.into(), message.routing_key, mandatory, message.body, properties)
                .await?
                .await
        })));
        let confirmations = loop {
            match tokio::time::timeout(PATIENCE, &mut confirmations).await {
                Ok(confirmations) => break confirmations?,
                // A new connection would only be blocked in its turn.
                Err(_) if self.0.connection.status().blocked() => {}
                Err(_) => bail!("the broker did not confirm"),
            }
        };
        if !confirmations.iter().all(|confirmation| matches!(confirmation, Confirmation::Ack(None))) {
            bail!("no queue took the message");
        }
        Ok(())
    }
}
