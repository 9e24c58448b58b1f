//! The OpenAPI document, for reading. Like `/openapi.json` it takes no key.

use std::sync::LazyLock;

use crate::page::Page;

static REFERENCE: LazyLock<Page> = LazyLock::new(|| Page::new("reference.html").with("api", setline_ingest::openapi()));

pub async fn show() -> Page {
    REFERENCE.clone()
}
