//! Totals and series, by the day on which each event was published.

use serde::{Deserialize, Serialize};
use sqlx::FromRow;
use utoipa::{IntoParams, ToSchema};

use crate::time::Moment;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct StatsRange {
    /// The first day (UTC).
    #[param(value_type = Option<String>)]
    pub from: Option<Moment>,
    /// The last day (UTC).
    #[param(value_type = Option<String>)]
    pub to: Option<Moment>,
}

/// Messages are counted once, by how they stand now. Attempts are counted apart.
#[derive(Clone, Debug, Default, Serialize, ToSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub events: i64,
    pub messages: i64,
    pub pending: i64,
    pub delivered: i64,
    pub dead: i64,
    pub canceled: i64,
    pub attempts: i64,
    pub failed_attempts: i64,
    /// The share of attempts that failed, from 0 to 1.
    pub failure_rate: f64,
    /// The mean duration of an attempt.
    pub latency_ms: f64,
}

#[derive(Clone, Debug, Serialize, ToSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    /// A date, a status code (`none` for no answer), or the id of an event type, user or channel.
    pub key: String,
    /// What to call it in a chart.
    pub name: String,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub counts: Counts,
}

#[derive(Clone, Debug, Serialize, ToSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub users: i64,
    pub channels: i64,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub counts: Counts,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub totals: Totals,
    pub by_date: Vec<Point>,
    pub by_event_type: Vec<Point>,
    pub by_status_code: Vec<Point>,
    /// The busiest 100.
    pub by_user: Vec<Point>,
    /// The 100 with the most unfinished messages and failed attempts, then the busiest.
    pub by_channel: Vec<Point>,
}
