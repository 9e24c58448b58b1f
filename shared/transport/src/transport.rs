//! What a channel type provides.

use async_trait::async_trait;
use setline_domain::channel::{Channel, Secrets};
use setline_domain::event::Event;
use setline_domain::policy::Format;
use setline_domain::report::Report;
use setline_domain::{MessageId, Problem};
use setline_rules::Escape;

pub struct Traits {
    /// The channel's `type`.
    pub name: &'static str,
    /// The fields that not every type has. The first holds the destination.
    pub fields: &'static [&'static str],
    /// The most requests a second that the other side allows.
    pub max_rate: Option<f64>,
    /// Requests in flight when the channel sets no `maxConcurrency`.
    pub concurrency: usize,
    pub confirmation: Confirmation,
}

impl Traits {
    /// Whether its destination is a URL that it posts to.
    pub fn has_url(&self) -> bool {
        self.fields[0] == "url"
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Confirmation {
    /// Whoever knows the URL was given it by the destination's owner.
    Never,
    IfServiceRequires,
    /// Also whenever a customer, not the operator, chose the destination.
    AlsoIfUserMade,
}

pub struct Destination {
    /// In its normal form. It is stored only encrypted.
    pub value: String,
    /// What may be shown. Custom headers last only while it stays the same.
    pub label: String,
}

/// One message, about to be sent.
#[derive(Clone, Copy)]
pub struct Letter<'a> {
    pub id: MessageId,
    pub event: &'a Event,
    /// The user's name.
    pub user: &'a str,
    pub traceparent: &'a str,
}

impl Letter<'_> {
    pub fn title(&self) -> &str {
        self.event.content.title.as_deref().unwrap_or(&self.event.event_type)
    }

    pub fn body(&self) -> &str {
        self.event.content.body.as_deref().unwrap_or_default()
    }

    /// The body for a person, who has no field or header to tell a test by.
    pub fn text(&self) -> &str {
        if self.event.test { "This is a test." } else { self.body() }
    }

    /// The event's `url`, if it is one that is safe to make a link of.
    pub fn link(&self) -> Option<url::Url> {
        url::Url::parse(self.event.content.url.as_deref()?).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
    }
}

#[async_trait]
pub trait Transport: Send + Sync {
    fn traits(&self) -> &'static Traits;

    /// How a template's values are kept from becoming markup.
    fn escape(&self) -> Escape;

    /// Checks a destination that someone wants to save.
    async fn accept(&self, destination: &str) -> Result<Destination, Problem>;

    /// Checks the headers that someone wants to save.
    fn accept_headers(&self, _channel: &Channel) -> Result<(), Problem> {
        Ok(())
    }

    /// What is sent for `letter`. `templated` is the output of the channel's template, if it has one.
    fn compose(&self, letter: &Letter<'_>, format: Format, templated: Option<String>) -> String;

    /// Gets ready to send to a channel, or says which of its settings stands in the way.
    fn open(&self, channel: &Channel, secrets: &Secrets) -> Result<Box<dyn Sender>, Problem>;
}

#[async_trait]
pub trait Sender: Send + Sync {
    async fn send(&self, letter: &Letter<'_>, body: String) -> Report;

    /// Asks the destination whether it wants this channel. True if it said so there and then.
    async fn ask_to_confirm(&self, _channel: &Channel) -> Result<bool, String> {
        Ok(true)
    }
}
