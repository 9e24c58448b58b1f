//! The style sheets, scripts and icon, which are built in.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, File, include_dir};
use setline_signing::hash_token;

static ASSETS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets");

/// Goes into each asset's URL, so that a new release is not shown with an old cache.
pub static VERSION: LazyLock<String> = LazyLock::new(|| {
    hex::encode(&hash_token(&ASSETS.files().filter_map(File::contents_utf8).collect::<String>())[..6])
});

pub async fn serve(Path(name): Path<String>) -> Response {
    let Some(file) = ASSETS.get_file(&name) else { return StatusCode::NOT_FOUND.into_response() };
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => "image/svg+xml",
    };
    let headers = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "max-age=86400"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (headers, file.contents()).into_response()
}
