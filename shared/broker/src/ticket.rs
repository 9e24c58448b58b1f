use chrono::DateTime;
use setline_domain::{ChannelId, Timestamp};

/// Tells a channel's lane that the outbox holds messages for it, due from `since` on. One ticket
/// stands for any number of messages, and a lost, repeated or stale one does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub channel: ChannelId,
    pub since: Timestamp,
}

impl Ticket {
    /// The routing key and the body.
    pub(crate) fn encode(self) -> (String, [u8; 8]) {
        (self.channel.to_string(), self.since.timestamp_micros().to_be_bytes())
    }

    pub(crate) fn decode(routing_key: &str, body: &[u8]) -> Option<Self> {
        let since = DateTime::from_timestamp_micros(i64::from_be_bytes(body.try_into().ok()?).max(0))?;
        Some(Self { channel: ChannelId::parse(routing_key)?, since })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_ticket_reads_back_and_other_bytes_do_not(id: u128, micros in 0..1i64 << 56, junk: Vec<u8>) {
            let ticket = Ticket { channel: ChannelId(uuid::Uuid::from_u128(id)), since: DateTime::from_timestamp_micros(micros).unwrap() };
            let (key, body) = ticket.encode();
            prop_assert_eq!(Ticket::decode(&key, &body), Some(ticket));
            prop_assert!(Ticket::decode(&key, &junk).is_none() || junk.len() == 8);
        }
    }
}
