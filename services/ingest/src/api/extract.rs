//! Reading a request: its key, its path, its query and its body.

use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use setline_domain::access::Key;
use setline_domain::history::Paging;
use setline_domain::{Problem, ProblemKind, input};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::{Refusal, Reply};
use crate::App;
use crate::app::Permit;
use crate::app::access::Need;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Caller(pub Arc<Key>);

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Reply<Self> {
        let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = || {
            header(AUTHORIZATION.as_str())?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        };
        let token = header("x-api-key").or_else(|| bearer().map(|(_, token)| token));
        let missing =
            || Problem::new(ProblemKind::Unauthorized, "send an API key in `x-api-key` or `Authorization: Bearer`");
        Ok(Self(app.authenticate(token.ok_or_else(missing)?).await?))
    }
}

/// The parameters in a route's path.
pub struct At(RawPathParams);

impl At {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn service(&self) -> &str {
        self.get("service").unwrap_or_default()
    }

    /// What the route is about.
    pub fn last(&self) -> &str {
        self.0.iter().last().map_or("", |(_, value)| value)
    }
}

impl FromRequestParts<Arc<App>> for At {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Reply<Self> {
        let params = RawPathParams::from_request_parts(parts, app).await;
        Ok(Self(params.map_err(|_| Problem::new(ProblemKind::Malformed, "the path is not valid UTF-8"))?))
    }
}

impl<N: Need> FromRequestParts<Arc<App>> for Permit<N> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Reply<Self> {
        let Caller(key) = Caller::from_request_parts(parts, app).await?;
        let at = At::from_request_parts(parts, app).await?;
        Ok(app.permit(key, at.service(), at.get("user")).await?)
    }
}

fn query<T: DeserializeOwned>(parts: &Parts, keep: impl Fn(&str) -> bool) -> Result<T, Problem> {
    let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    input::from_pairs(pairs.filter(|(name, _)| keep(name)))
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Arc<App>> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Reply<Self> {
        Ok(Self(query(parts, |_| true)?))
    }
}

/// A list's query: its filter and its page.
pub struct Listing<Filter>(pub Filter, pub Paging);

impl<Filter: DeserializeOwned> FromRequestParts<Arc<App>> for Listing<Filter> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Reply<Self> {
        let pages = |name: &str| name.eq_ignore_ascii_case("limit") || name.eq_ignore_ascii_case("cursor");
        Ok(Self(query(parts, |name| !pages(name))?, query(parts, pages)?))
    }
}

/// A body's bytes, counted against the server's memory for as long as this lives.
pub struct RawBody {
    pub bytes: Vec<u8>,
    pub share: Option<OwnedSemaphorePermit>,
}

impl FromRequest<Arc<App>> for RawBody {
    type Rejection = Refusal;

    async fn from_request(request: Request, app: &Arc<App>) -> Reply<Self> {
        let mut body = request.into_body();
        let too_slow = |_| Err(Problem::new(ProblemKind::Malformed, "the body took over 30 seconds to arrive"));
        let read = timeout(BODY_TIMEOUT, read(&mut body, app)).await.unwrap_or_else(too_slow);
        if read.is_err() {
            // Many clients read no answer until they have sent everything.
            tokio::spawn(timeout(Duration::from_secs(5), async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
        Ok(read?)
    }
}

async fn read(body: &mut axum::body::Body, app: &App) -> Result<RawBody, Problem> {
    let limit = app.settings.max_request_bytes;
    let mut read = RawBody { bytes: Vec::new(), share: None };
    while read.bytes.len() as u64 + body.size_hint().lower() <= limit as u64 {
        let Some(frame) = body.frame().await else { return Ok(read) };
        let frame = frame.map_err(|_| Problem::new(ProblemKind::Malformed, "the body was cut off"))?;
        let data = frame.into_data().unwrap_or_default();
        let share = app.body_budget.clone().try_acquire_many_owned(data.len() as u32);
        let share = share.map_err(|_| {
            Problem::new(ProblemKind::Unavailable, "too many large requests at once; try again shortly")
        })?;
        match &mut read.share {
            Some(held) => held.merge(share),
            None => read.share = Some(share),
        }
        read.bytes.extend_from_slice(&data);
    }
    Err(app.request_too_large())
}

pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, app: &Arc<App>) -> Reply<Self> {
        Ok(Self(input::parse(&RawBody::from_request(request, app).await?.bytes)?))
    }
}
