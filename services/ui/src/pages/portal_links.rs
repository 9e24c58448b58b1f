//! A user's portal links.

use axum::Extension;
use axum::response::IntoResponse;

use crate::page::{Page, Reply, done};
use crate::visit::Visitor;

pub async fn list(Extension(visit): Visitor) -> Reply {
    let (app, permit) = (&visit.app, visit.permit().await?);
    let page = Page::new("users/portal-links.html").with("list", app.portal_links(&permit, &visit.paging()).await?);
    let change = async {
        if visit.action() == "revoke" {
            app.revoke_portal_link(&permit, visit.target()).await?;
            return Ok(done(&visit.path, "revoked"));
        }
        let link = app.create_portal_link(&permit, visit.form.pick(&["name", "role", "expiresInSeconds"])?).await?;
        Ok(Page::new("users/portal-link.html").with("link", link).into_response())
    };
    visit.show_or_do(page, change).await
}
