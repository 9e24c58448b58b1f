//! The session cookie. Its path keeps an operator's session and each customer's apart in one browser.

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HeaderName, SET_COOKIE};
use setline_domain::access::Key;
use setline_ingest::App;

const PREFIX: &str = "setline_session=";

/// Where a key's pages are.
pub fn home(key: &Key) -> String {
    match (key.scope.service_id, key.scope.user_id) {
        (Some(service), Some(user)) => format!("/portal/services/{service}/users/{user}"),
        _ => "/ui".into(),
    }
}

pub fn read(headers: &HeaderMap) -> Option<&str> {
    let cookies = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    cookies.map(str::trim).find_map(|cookie| cookie.strip_prefix(PREFIX))
}

/// The header that stores `token` until the browser closes or, without one, removes the cookie.
pub fn write(app: &App, request: &HeaderMap, key: &Key, token: Option<&str>) -> [(HeaderName, String); 1] {
    let says = |name, value| request.get(name).is_some_and(|header| header == value);
    let is_secure = app.settings().public_url.as_ref().is_some_and(|url| url.starts_with("https:"))
        || says("x-forwarded-proto", "https")
        // Browsers say this only to HTTPS and to loopback, and take a `Secure` cookie from either.
        || says("sec-fetch-dest", "iframe");
    let reach = match (is_secure, key.scope.user_id) {
        // A frame in another site gets no other kind of cookie.
        (true, Some(_)) => "SameSite=None; Secure; Partitioned",
        (true, None) => "SameSite=Lax; Secure",
        (false, _) => "SameSite=Lax",
    };
    let value = token.unwrap_or("; Max-Age=0");
    [(SET_COOKIE, format!("{PREFIX}{value}; Path={}; HttpOnly; {reach}", home(key)))]
}
