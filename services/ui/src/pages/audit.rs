//! Who did what.

use axum::Extension;
use setline_domain::catalog::CatalogFilter;

use super::catalog_filter;
use crate::page::{Page, Reply};
use crate::visit::Visitor;

pub async fn list(Extension(visit): Visitor) -> Reply {
    let CatalogFilter { search, .. } = catalog_filter(&visit)?;
    let entries =
        visit.app.search_audit_log(&visit.key, visit.scope(), &search.unwrap_or_default(), &visit.paging()).await?;
    let ids = entries.data.iter().flat_map(|entry| {
        [Some(entry.target), entry.service_id.map(|id| id.0), entry.user_id.map(|id| id.0)].into_iter().flatten()
    });
    let labels = visit.labels(ids.collect()).await?;
    Page::new("audit.html").with("list", entries).with("labels", labels).reply()
}
