//! What every Setline server needs: logs, traces, metrics, health, serving and batching.

pub mod batch;
pub mod health;
pub mod metrics;
pub mod serve;
pub mod task;
pub mod telemetry;
pub mod trace;
