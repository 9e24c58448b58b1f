//! Replay jobs.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use setline_domain::history::{Page, Paging};
use setline_domain::replay::{Replay, ReplayInput};
use utoipa_axum::routes;

use super::extract::{At, Body, Query};
use super::{Ctx, Reply, Routes};
use crate::app::Permit;
use crate::app::access::{Operate, View};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_replays)).routes(routes!(get_replay)).routes(routes!(cancel_replay))
}

pub fn service_routes() -> Routes {
    Routes::new().routes(routes!(replay_service))
}

/// Replay a stretch of a whole service's history
#[utoipa::path(
    post, path = "/replay", tag = "replays",
    request_body = ReplayInput, responses((status = 202, body = Replay))
)]
async fn replay_service(
    State(app): Ctx,
    permit: Permit<Operate>,
    Body(input, _share): Body<ReplayInput>,
) -> Reply<(StatusCode, Json<Replay>)> {
    Ok((StatusCode::ACCEPTED, Json(app.start_replay(&permit, None, input).await?)))
}

/// List replay jobs
#[utoipa::path(get, path = "/replays", tag = "replays", params(Paging), responses((status = 200, body = Page<Replay>)))]
async fn list_replays(
    State(app): Ctx,
    permit: Permit<View>,
    Query(paging): Query<Paging>,
) -> Reply<Json<Page<Replay>>> {
    Ok(Json(app.replays(&permit, &paging).await?))
}

/// Get a replay job and its progress
#[utoipa::path(get, path = "/replays/{replay}", tag = "replays", responses((status = 200, body = Replay)))]
async fn get_replay(State(app): Ctx, permit: Permit<View>, at: At) -> Reply<Json<Replay>> {
    Ok(Json(app.replay(&permit, at.last()).await?))
}

/// Cancel a replay job
///
/// Messages that it has already queued are still sent.
#[utoipa::path(post, path = "/replays/{replay}/cancel", tag = "replays", responses((status = 200, body = Replay)))]
async fn cancel_replay(State(app): Ctx, permit: Permit<Operate>, at: At) -> Reply<Json<Replay>> {
    Ok(Json(app.cancel_replay(&permit, at.last()).await?))
}
