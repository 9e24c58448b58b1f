//! Loopback stand-ins for Slack and for mail servers.

mod inbox;
mod relay;
mod slack;

pub use inbox::Inbox;
pub use relay::Relay;
use setline_tests::Builder;
pub use slack::Slack;

pub fn with_relay(builder: Builder, url: &str) -> Builder {
    builder.env("SETLINE_SMTP_URL", url).env("SETLINE_SMTP_FROM", "Shop <news@shop.test>")
}
