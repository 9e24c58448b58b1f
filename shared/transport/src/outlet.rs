//! A channel made ready to send: its secrets opened, its template compiled.

use std::sync::Arc;
use std::time::Duration;

use setline_domain::Problem;
use setline_domain::channel::{Channel, Secrets};
use setline_domain::event::Event;
use setline_domain::policy::{Format, Policy};
use setline_domain::report::{Report, Verdict};
use setline_domain::time::iso;
use setline_rules::{Facts, RuleError, Template, TemplateInput};

use crate::redact::Redactor;
use crate::{Letter, Sender, Traits, Transport, Transports};

pub fn facts(event: &Event) -> Facts<'_> {
    Facts { event_type: &event.event_type, tags: &event.content.tags, payload: event.content.payload() }
}

/// Makes bodies, for sending or for a preview.
pub struct Composer {
    transport: Arc<dyn Transport>,
    format: Format,
    template: Option<Template>,
}

impl Composer {
    pub fn new(transport: Arc<dyn Transport>, format: Format, template: Option<&str>) -> Result<Self, Problem> {
        let template = template.map(|source| Template::compile(source, transport.escape())).transpose();
        Ok(Self { template: template.map_err(|error| Problem::invalid("template", error))?, transport, format })
    }

    pub fn compose(&self, letter: &Letter<'_>) -> Result<String, RuleError> {
        let render = |template: &Template| {
            template.render(&TemplateInput {
                facts: facts(letter.event),
                id: &letter.id.to_string(),
                user: letter.user,
                created_at: &iso(letter.event.created_at),
                title: letter.title(),
                body: letter.body(),
                url: letter.event.content.url.as_deref(),
                test: letter.event.test,
            })
        };
        Ok(self.transport.compose(letter, self.format, self.template.as_ref().map(render).transpose()?))
    }
}

pub struct Outlet {
    pub traits: &'static Traits,
    composer: Composer,
    sender: Box<dyn Sender>,
    responses: Redactor,
    errors: Redactor,
}

impl Transports {
    pub fn open(&self, channel: &Channel, secrets: &Secrets) -> Result<Outlet, Problem> {
        let transport = self.get(&channel.kind)?;
        let Policy { format, .. } = channel.policy();
        // A test must not carry text of the channel's maker to someone who has not agreed to it.
        let template = channel.template.as_deref().filter(|_| channel.confirmed);
        Ok(Outlet {
            traits: transport.traits(),
            composer: Composer::new(transport.clone(), format, template)?,
            sender: transport.open(channel, secrets)?,
            responses: Redactor::new(secrets),
            errors: Redactor::of_destination(secrets),
        })
    }
}

impl Outlet {
    pub async fn send(&self, letter: &Letter<'_>) -> Report {
        let body = match self.composer.compose(letter) {
            Ok(body) => body,
            Err(error) => return Report::failure(Verdict::Hopeless, format!("the template failed: {error}")),
        };
        let sent_bytes = body.len();
        let report = self.sender.send(letter, body).await;
        Report {
            response: report.response.filter(|text| !text.is_empty()).map(|text| self.responses.clean(&text)),
            error: report.error.map(|text| self.errors.clean(&text)),
            hold: report.hold.map(|hold| hold.max(Duration::from_millis(100))),
            sent_bytes,
            ..report
        }
    }

    pub async fn ask_to_confirm(&self, channel: &Channel) -> Result<bool, String> {
        self.sender.ask_to_confirm(channel).await.map_err(|error| self.errors.clean(&error))
    }
}
