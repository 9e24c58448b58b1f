//! Payloads, and the mark by which the receiver knows one without parsing it.

use std::{io::Write, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use serde_json::{Value, json};

pub const EVENT_TYPE: &str = "order.paid";

/// A typical filter. Every payload passes it.
pub const FILTER: &str =
    r#"type == "order.paid" && payload.order.total > 100 && payload.customer.country in ["GB", "FR"]"#;

/// A typical template. It keeps the filler, so that bodies stay the same size.
pub const TEMPLATE: &str = r#"{"id": {{ id }}, "mark": {{ data.mark }}, "order": {{ data.order }}, "buyer": {{ data.customer.name }}, "note": {{ data.note }}}"#;

/// The text of a Slack message or a mail.
pub const TEXT_TEMPLATE: &str = "{{ data.mark }}\n{{ data.customer.name }} paid. {{ data.note }}";

/// A typical schema. Every payload fits it.
pub fn schema() -> Value {
    json!({
        "type": "object",
        "required": ["order", "customer"],
        "properties": {
            "order": {
                "type": "object",
                "required": ["id", "total", "currency"],
                "properties": {
                    "id": {"type": "integer"},
                    "total": {"type": "integer", "minimum": 0},
                    "currency": {"enum": ["EUR", "GBP", "USD"]},
                },
            },
            "customer": {
                "type": "object",
                "required": ["name"],
                "properties": {"name": {"type": "string", "maxLength": 200}, "country": {"type": "string"}},
            },
            "note": {"type": "string"},
        },
    })
}

/// Random text. Each payload takes its filler from a random place in it.
static FILLER: LazyLock<String> = LazyLock::new(|| {
    let mut noise = vec![0u8; 12 << 20];
    rand::fill(&mut noise[..]);
    STANDARD_NO_PAD.encode(noise)
});

/// Makes the filler now, so that no run pays for it.
pub fn prepare() {
    LazyLock::force(&FILLER);
}

/// Which event of which tally a payload is. It is written as `~` and 16 hex digits, and nothing else
/// in a webhook's body has a `~`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub tally: u32,
    pub event: u32,
}

impl Mark {
    pub fn find(body: &[u8]) -> Option<Self> {
        let digits = body[memchr::memchr(b'~', body)?..].get(1..17)?;
        let both = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
        Some(Self { tally: (both >> 32) as u32, event: both as u32 })
    }

    /// Appends a JSON payload of `size` bytes.
    pub fn write_payload(self, size: usize, out: &mut Vec<u8>) {
        const END: &[u8] = br#""}"#;
        let Self { tally, event } = self;
        let full = out.len() + size;
        let _ = write!(
            out,
            r#"{{"mark":"~{tally:08x}{event:08x}","order":{{"id":{event},"total":4200,"currency":"EUR"}},"customer":{{"name":"Ada Lovelace","country":"GB"}},"note":""#
        );
        let length = full - out.len() - END.len();
        let from = rand::random_range(0..FILLER.len() - length);
        out.extend_from_slice(&FILLER.as_bytes()[from..from + length]);
        out.extend_from_slice(END);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_is_json_of_the_right_size_with_its_mark() {
        let mark = Mark { tally: 0xfeed_0001, event: 77 };
        let mut payload = Vec::new();
        mark.write_payload(1024, &mut payload);
        assert_eq!(payload.len(), 1024);
        assert_eq!(serde_json::from_slice::<Value>(&payload).unwrap()["order"]["id"], 77);
        assert_eq!(Mark::find(&payload), Some(mark));
        assert_eq!(Mark::find(&payload[..20]), None);
    }
}
