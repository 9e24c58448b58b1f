//! Keys and portal links.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use setline_domain::access::{Key, KeyInput, PortalLinkInput};
use setline_domain::history::{AuditEntry, Page, Paging};
use utoipa_axum::routes;

use super::extract::{At, Body, Caller, Query};
use super::{Ctx, Reply, Routes};
use crate::app::Permit;
use crate::app::access::Invite;
use crate::app::keys::{NewKey, PortalLink};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_key, list_keys))
        .routes(routes!(get_key, revoke_key))
        .routes(routes!(get_own_key))
        .routes(routes!(list_audit))
}

pub fn user_routes() -> Routes {
    Routes::new().routes(routes!(create_portal_link, list_portal_links)).routes(routes!(revoke_portal_link))
}

/// Create an API key
#[utoipa::path(
    post, path = "/v1/keys", tag = "access",
    request_body = KeyInput, responses((status = 201, body = NewKey))
)]
async fn create_key(
    State(app): Ctx,
    Caller(key): Caller,
    Body(input, _share): Body<KeyInput>,
) -> Reply<(StatusCode, Json<NewKey>)> {
    Ok((StatusCode::CREATED, Json(app.create_key(key, input).await?)))
}

/// List the keys within the caller's scope
#[utoipa::path(get, path = "/v1/keys", tag = "access", params(Paging), responses((status = 200, body = Page<Key>)))]
async fn list_keys(State(app): Ctx, Caller(key): Caller, Query(paging): Query<Paging>) -> Reply<Json<Page<Key>>> {
    Ok(Json(app.keys(&key, &paging).await?))
}

/// Get a key
#[utoipa::path(get, path = "/v1/keys/{key}", tag = "access", responses((status = 200, body = Key)))]
async fn get_key(State(app): Ctx, Caller(key): Caller, at: At) -> Reply<Json<Key>> {
    Ok(Json(app.key(&key, at.last()).await?))
}

/// Revoke a key, and the portal links that it made
#[utoipa::path(delete, path = "/v1/keys/{key}", tag = "access", responses((status = 204)))]
async fn revoke_key(State(app): Ctx, Caller(key): Caller, at: At) -> Reply<StatusCode> {
    app.revoke_key(&key, at.last()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get the caller's own key
#[utoipa::path(get, path = "/v1/me", tag = "access", responses((status = 200, body = Key)))]
async fn get_own_key(Caller(key): Caller) -> Json<Key> {
    Json(Key::clone(&key))
}

/// List the audit log of everything in the caller's scope
#[utoipa::path(
    get, path = "/v1/audit", tag = "access",
    params(Paging), responses((status = 200, body = Page<AuditEntry>))
)]
async fn list_audit(
    State(app): Ctx,
    Caller(key): Caller,
    Query(paging): Query<Paging>,
) -> Reply<Json<Page<AuditEntry>>> {
    Ok(Json(app.audit_log(&key, key.scope, &paging).await?))
}

/// Create a portal link
#[utoipa::path(
    post, path = "/portal_links", tag = "access",
    request_body = Option<PortalLinkInput>, responses((status = 201, body = PortalLink))
)]
async fn create_portal_link(
    State(app): Ctx,
    permit: Permit<Invite>,
    Body(input, _share): Body<PortalLinkInput>,
) -> Reply<(StatusCode, Json<PortalLink>)> {
    Ok((StatusCode::CREATED, Json(app.create_portal_link(&permit, input).await?)))
}

/// List a user's live portal links
#[utoipa::path(
    get, path = "/portal_links", tag = "access",
    params(Paging), responses((status = 200, body = Page<Key>))
)]
async fn list_portal_links(
    State(app): Ctx,
    permit: Permit<Invite>,
    Query(paging): Query<Paging>,
) -> Reply<Json<Page<Key>>> {
    Ok(Json(app.portal_links(&permit, &paging).await?))
}

/// Revoke a portal link
#[utoipa::path(delete, path = "/portal_links/{link}", tag = "access", responses((status = 204)))]
async fn revoke_portal_link(State(app): Ctx, permit: Permit<Invite>, at: At) -> Reply<StatusCode> {
    app.revoke_portal_link(&permit, at.last()).await?;
    Ok(StatusCode::NO_CONTENT)
}
