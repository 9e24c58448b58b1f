//! Outgoing HTTP to addresses that customers choose, behind the address guard.

mod client;
mod connect;
mod error;
mod guard;
mod pool;
mod resolve;
mod settings;
mod target;

pub use client::{Answer, Egress};
pub use error::{Refusal, SendError, SettingError};
pub use settings::EgressSettings;
pub use target::Target;
