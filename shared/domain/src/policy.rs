//! How a channel's messages are sent and retried. A channel's own settings win over its
//! service's, and those over the defaults.

use chrono::TimeDelta;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::time::Number;
use crate::{Problem, input};

pub const MAX_TIMEOUT_SECONDS: i64 = 30;
const DEFAULT_DELAYS: [Number; 4] = [Number(10.0), Number(150.0), Number(2_400.0), Number(36_000.0)];
const YEAR_SECONDS: f64 = 366.0 * 86_400.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Retry {
    /// Seconds to wait after each failure. There is one more attempt than there are delays.
    pub delays: Vec<Number>,
}

impl Retry {
    /// The wait after a message's `failures`-th failure, or `None` when it has no attempts left.
    pub fn delay_after(&self, failures: i32) -> Option<TimeDelta> {
        let delay = self.delays.get(usize::try_from(failures - 1).ok()?)?;
        // Delays that someone chose are kept exactly.
        let jitter = if self.delays == DEFAULT_DELAYS { rand::random_range(0.9..1.1) } else { 1.0 };
        Some(Number(delay.0 * jitter).seconds())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Success {
    #[default]
    #[serde(rename = "2xx")]
    Only2xx,
    #[serde(rename = "non5xx")]
    Non5xx,
}

impl Success {
    pub fn accepts(self, status: u16) -> bool {
        match self {
            Self::Only2xx => (200..300).contains(&status),
            Self::Non5xx => status < 500 && status != 429,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Format {
    #[default]
    Envelope,
    Raw,
}

/// A channel is disabled once it has both failed this often in a row and for this long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DisableAfter {
    pub failures: i32,
    pub after_seconds: Number,
}

impl Default for DisableAfter {
    fn default() -> Self {
        Self { failures: 20, after_seconds: Number(120.0 * 3_600.0) }
    }
}

/// When to disable a failing channel, or `false` for never.
#[derive(Clone, Copy, Debug, PartialEq, ToSchema)]
#[schema(value_type = AutoDisableShape)]
pub struct AutoDisable(pub Option<DisableAfter>);

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum AutoDisableShape {
    After(DisableAfter),
    Switch(bool),
}

impl Serialize for AutoDisable {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.map_or(AutoDisableShape::Switch(false), AutoDisableShape::After).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AutoDisable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        match input::from_raw::<bool>(&json) {
            Ok(on) => Ok(Self(on.then(DisableAfter::default))),
            Err(_) => input::from_raw(&json).map(|after| Self(Some(after))).map_err(de::Error::custom),
        }
    }
}

/// The settings that a channel or a service has made for itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Overrides {
    pub retry: Option<Retry>,
    pub success: Option<Success>,
    pub timeout: Option<Number>,
    pub format: Option<Format>,
    pub auto_disable: Option<AutoDisable>,
}

/// The settings in force.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub retry: Retry,
    pub success: Success,
    /// Seconds for one whole exchange.
    pub timeout: Number,
    pub format: Format,
    pub auto_disable: AutoDisable,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            retry: Retry { delays: DEFAULT_DELAYS.into() },
            success: Success::default(),
            timeout: Number(10.0),
            format: Format::default(),
            auto_disable: AutoDisable(Some(DisableAfter::default())),
        }
    }
}

impl Overrides {
    pub fn over(&self, base: Policy) -> Policy {
        Policy {
            retry: self.retry.clone().unwrap_or(base.retry),
            success: self.success.unwrap_or(base.success),
            timeout: self.timeout.unwrap_or(base.timeout),
            format: self.format.unwrap_or(base.format),
            auto_disable: self.auto_disable.unwrap_or(base.auto_disable),
        }
    }

    pub fn check(&self) -> Result<(), Problem> {
        if let Some(Retry { delays }) = &self.retry {
            if delays.len() > 100 {
                return Err(Problem::invalid("retry.delays", "can hold 100 delays at most"));
            }
            delays.iter().try_for_each(|delay| between("retry.delays", delay.0, 0.0, YEAR_SECONDS))?;
        }
        if let Some(timeout) = self.timeout {
            between("timeout", timeout.0, 0.01, MAX_TIMEOUT_SECONDS as f64)?;
        }
        if let Some(AutoDisable(Some(after))) = self.auto_disable {
            between("autoDisable.failures", after.failures.into(), 1.0, 1e9)?;
            between("autoDisable.afterSeconds", after.after_seconds.0, 0.0, YEAR_SECONDS)?;
        }
        Ok(())
    }
}

pub fn between(field: &str, value: f64, low: f64, high: f64) -> Result<(), Problem> {
    if (low..=high).contains(&value) {
        Ok(())
    } else {
        Err(Problem::invalid(field, format!("must be between {low} and {high}")))
    }
}

/// Moves each named field that the input gives onto the target.
macro_rules! apply_given {
    ($input:expr => $target:expr; $($field:ident),*) => {$(
        if let Some(value) = $input.$field.clone() {
            $target.$field = value;
        }
    )*};
}
pub(crate) use apply_given;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_five_attempts_with_jittered_waits() {
        let retry = Policy::default().retry;
        for (failures, seconds) in [(1, 10.0), (2, 150.0), (3, 2_400.0), (4, 36_000.0)] {
            let ratio = retry.delay_after(failures).unwrap().as_seconds_f64() / seconds;
            assert!((0.9..=1.1).contains(&ratio));
        }
        assert_eq!(retry.delay_after(5), None);
    }

    #[test]
    fn overrides_survive_storage() {
        let overrides: Overrides =
            input::parse(br#"{"auto_disable": {"after_seconds": 5}, "success": "NON5XX"}"#).unwrap();
        assert_eq!(overrides.auto_disable.unwrap().0.unwrap().failures, 20);
        assert_eq!(serde_json::from_str::<Overrides>(&serde_json::to_string(&overrides).unwrap()).unwrap(), overrides);
    }
}
