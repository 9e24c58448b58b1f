//! Turns notices into `setline.*` events, for the user that they are about and for the operator.

use std::sync::Arc;
use std::time::Duration;

use setline_domain::Problem;
use setline_domain::catalog::{Json, OPERATOR};
use setline_domain::event::Content;
use setline_runtime::task::{Pass, every};
use setline_store::notices::{Audience, NOTICES_AT_ONCE, Notice};

use crate::App;
use crate::publish::{Draft, Source};

pub async fn run(app: Arc<App>) {
    every("operational events", Duration::from_millis(500), || app.store.watched(relay(&app))).await;
}

async fn relay(app: &App) -> Result<Pass, Problem> {
    let mut notices = app.store.claim_notices(Audience::Subscribers).await?;
    notices.sort_by_key(|notice| notice.service_id);
    for of_service in notices.chunk_by(|a, b| a.service_id == b.service_id) {
        let drafts = of_service
            .iter()
            .flat_map(|notice| [notice.user_id.to_string(), OPERATOR.into()].map(|user| Ok(draft(notice, user))));
        let outcomes = app.publish(Source::Setline, &of_service[0].service_id.to_string(), drafts.collect()).await;
        // Any other refusal means that no one is there to hear.
        let mut problems = outcomes.unwrap_or_else(|problem| vec![Err(problem)]).into_iter().filter_map(Result::err);
        problems.find(Problem::is_transient).map_or(Ok(()), Err)?;
        app.store.delete_notices(Audience::Subscribers, of_service).await?;
    }
    Ok(Pass::more_if(notices.len() == NOTICES_AT_ONCE))
}

fn draft(notice: &Notice, user: String) -> Draft {
    let subject =
        notice.message_id.map_or_else(|| format!("Channel {}", notice.channel_id), |id| format!("Message {id}"));
    let state = notice.kind.rsplit('.').next().unwrap_or_default();
    let content = Content {
        payload: Some(Json::of(notice)),
        idempotency_key: Some(format!("setline-notice-{}", notice.id)),
        title: Some(format!("{subject}: {state}")),
        body: notice.reason.clone(),
        ..Content::default()
    };
    Draft { user, event_type: notice.kind.clone(), content, traceparent: notice.traceparent.clone() }
}
