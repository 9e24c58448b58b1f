//! The API keys within a scope.

use axum::Extension;
use axum::response::IntoResponse;
use setline_domain::access::{Action, KeyInput};
use setline_domain::catalog::CatalogFilter;
use setline_domain::history::Paging;

use super::ALL;
use crate::form::Form;
use crate::page::{Page, Reply, done};
use crate::visit::Visitor;

pub async fn list(Extension(visit): Visitor) -> Reply {
    let mut keys = visit.app.keys(&visit.key, &Paging { limit: ALL.limit, ..visit.paging() }).await?;
    let search = visit.query.get("search").unwrap_or_default().trim().to_lowercase();
    keys.data.retain(|key| visit.scope().contains(key.scope) && key.name.to_lowercase().contains(&search));
    let owners =
        keys.data.iter().flat_map(|key| [key.scope.service_id.map(|id| id.0), key.scope.user_id.map(|id| id.0)]);
    let labels = visit.labels(owners.flatten().collect()).await?;
    let revoke =
        async { visit.app.revoke_key(&visit.key, visit.target()).await.map(|()| done(&visit.path, "revoked")) };
    visit.show_or_do(Page::new("keys/list.html").with("list", keys).with("labels", labels), revoke).await
}

pub async fn create(Extension(visit): Visitor) -> Reply {
    visit.key.check(Action::ManageKeys, visit.scope())?;
    let services = visit.app.services(&visit.key, &CatalogFilter::default(), &ALL).await?;
    let service = visit.scope().service_id.map(|id| id.to_string());
    let page = Page::new("keys/new.html").with("services", services.data);
    let create = async {
        let input: KeyInput = visit.form.pick(&["name", "role", "service", "user"])?;
        let key = visit.app.create_key(visit.key.clone(), input).await?;
        Ok(Page::new("keys/secret.html").with("key", key).into_response())
    };
    visit.show_or_do(page.with("form", Form::default().with("service", service.as_deref())), create).await
}
