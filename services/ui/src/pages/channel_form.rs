//! Adding and editing a channel, with a preview of its filter and template.

use std::collections::BTreeMap;

use axum::Extension;
use axum::response::IntoResponse;
use setline_domain::Problem;
use setline_domain::catalog::BuiltIn;
use setline_domain::channel::ChannelInput;
use setline_domain::event::EventInput;
use setline_domain::policy::Policy;
use setline_ingest::app::trials::PreviewInput;

use super::channels::secret_page;
use super::{event_types, events, policy};
use crate::form::{Form, Input};
use crate::page::{Page, Reply, done};
use crate::visit::{Visit, Visitor};

pub async fn create(Extension(visit): Visitor) -> Reply {
    let permit = visit.permit().await?;
    let kind = visit.query.get("type").filter(|kind| ["slack", "email"].contains(kind)).unwrap_or("webhook");
    let shown = policy::showing(&visit.place()?.service.defaults.over(Policy::default()));
    let create = async {
        let mut input = ChannelInput { kind: Some(kind.into()), ..changes(&visit.form, &shown)? };
        input.event_types.get_or_insert_default();
        let channel = visit.app.create_channel(&permit, input).await?;
        Ok(match &channel.secret {
            Some(secret) => secret_page(&channel, secret).into_response(),
            None => done(&format!("{}/channels/{}", visit.base(), channel.id), "created"),
        })
    };
    visit.show_or_do(page(&visit, kind, &shown).await?, create).await
}

pub async fn edit(Extension(visit): Visitor) -> Reply {
    let (permit, reference) = (visit.permit().await?, visit.parameter("channel"));
    let channel = visit.app.channel(&permit, reference).await?;
    let shown = policy::showing(&channel).with("url", None);
    let save = async {
        visit.app.update_channel(&permit, reference, changes(&visit.form, &shown)?).await?;
        Ok(done(&format!("{}/channels/{}", visit.base(), channel.id), "saved"))
    };
    visit.show_or_do(page(&visit, &channel.kind, &shown).await?.with("channel", &channel), save).await
}

/// Answers with a piece of the form's page.
pub async fn preview(Extension(visit): Visitor) -> Reply {
    let (form, permit) = (&visit.form, visit.permit().await?);
    let preview = async {
        let event: EventInput = events::input(form)?;
        let text = |name| form.get(name).map(str::to_owned);
        let format = form.input().optional(&["format"]).read::<ChannelInput>()?.format.flatten();
        let input =
            PreviewInput { kind: text("type"), filter: text("filter"), template: text("template"), format, event };
        Ok(Page::new("channels/preview.html").with("preview", visit.app.preview(&permit, input).await?).into_response())
    };
    visit.show_or_do(Page::new("channels/preview.html"), preview).await
}

async fn page(visit: &Visit, kind: &str, shown: &Form) -> Result<Page, Problem> {
    let built_in: Vec<&str> = BuiltIn::ALL.into_iter().filter(|it| *it != BuiltIn::Test).map(BuiltIn::name).collect();
    Ok(Page::new("channels/form.html")
        .with("kind", kind)
        .with("form", shown)
        .with("event_types", event_types::choices(visit).await?)
        .with("built_in", built_in))
}

fn changes(sent: &Form, shown: &Form) -> Result<ChannelInput, Problem> {
    let changed = input(sent).changed_from(&input(shown));
    // Stored values are never shown, so a blank field keeps them.
    let has_headers = sent.get("headers").or(sent.get("removeHeaders")).is_some();
    if has_headers { changed.set("headers", headers(sent)?) } else { changed }.read()
}

fn input(form: &Form) -> Input<'_> {
    policy::input(form)
        .optional(&["url", "address", "name", "description", "secret", "filter", "template"])
        .optional(&["rateLimit", "maxConcurrency"])
        .list("eventTypes")
        .flag("ordered")
}

fn headers(form: &Form) -> Result<BTreeMap<&str, &str>, Problem> {
    let lines = form.get("headers").unwrap_or_default().lines().filter(|line| !line.trim().is_empty());
    let malformed = || Problem::invalid("headers", "write each on a line of its own, as `Name: value`");
    lines.map(|line| line.split_once(':').ok_or_else(malformed)).collect()
}
