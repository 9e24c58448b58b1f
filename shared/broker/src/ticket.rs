use chrono::DateTime;
use setline_domain::{ChannelId, Timestamp};
use uuid::Uuid;

/// Tells a channel's lane that the outbox holds messages for it, due from `since` on. One ticket
/// stands for any number of messages, and a lost, repeated or stale one does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub channel: ChannelId,
    pub since: Timestamp,
}

impl Ticket {
    /// Each ticket is its channel's 16 bytes, then its time in microseconds.
    pub(crate) fn pack(tickets: &[Self]) -> Vec<u8> {
        let bytes = |ticket: &Self| {
            ticket.channel.0.into_bytes().into_iter().chain(ticket.since.timestamp_micros().to_be_bytes())
        };
        tickets.iter().flat_map(bytes).collect()
    }

    pub(crate) fn unpack(body: &[u8]) -> impl Iterator<Item = Self> {
        body.as_chunks::<24>().0.iter().filter_map(|bytes| {
            let channel = ChannelId(Uuid::from_bytes(*bytes.first_chunk()?));
            let since = DateTime::from_timestamp_micros(i64::from_be_bytes(*bytes.last_chunk()?).max(0))?;
            Some(Self { channel, since })
        })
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
        fn tickets_read_back(fields in prop::collection::vec((any::<u128>(), 0..1i64 << 56), 0..20)) {
            let ticket = |(id, micros)| Ticket { channel: ChannelId(Uuid::from_u128(id)), since: DateTime::from_timestamp_micros(micros).unwrap() };
            let tickets: Vec<_> = fields.into_iter().map(ticket).collect();
            prop_assert_eq!(Ticket::unpack(&Ticket::pack(&tickets)).collect::<Vec<_>>(), tickets);
        }

        #[test]
        fn any_bytes_give_only_times_that_the_database_takes(junk in prop::collection::vec(any::<u8>(), 0..500)) {
            let tickets: Vec<_> = Ticket::unpack(&junk).collect();
            prop_assert!(tickets.len() <= junk.len() / 24);
            prop_assert!(tickets.iter().all(|ticket| ticket.since >= Timestamp::UNIX_EPOCH));
        }
    }
}
