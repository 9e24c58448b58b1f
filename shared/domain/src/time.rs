//! Times and spans as the API reads and writes them.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeDelta, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;

use crate::problem::quoted;

pub type Timestamp = DateTime<Utc>;

pub fn iso(time: Timestamp) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// A number of seconds, or of things a second. A whole one is written without `.0`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, ToSchema, sqlx::Type)]
#[serde(transparent)]
#[sqlx(transparent)]
pub struct Number(pub f64);

impl Number {
    pub fn seconds(self) -> TimeDelta {
        TimeDelta::microseconds((self.0 * 1e6) as i64)
    }

    pub fn duration(self) -> std::time::Duration {
        self.seconds().to_std().unwrap_or_default()
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 { serializer.serialize_i64(self.0 as i64) } else { serializer.serialize_f64(self.0) }
    }
}

/// An ISO 8601 date or time. Without an offset it is UTC.
#[derive(Clone, Copy, Debug, PartialEq, ToSchema)]
#[schema(value_type = String, example = "2027-01-31T09:30:00Z")]
pub struct Moment(pub Timestamp);

impl std::str::FromStr for Moment {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let text = typed.trim().to_uppercase().replace(" UTC", "Z").replace('/', "-");
        let text = if text.contains('T') { text } else { text.replacen(' ', "T", 1) };
        // An unescaped `+` in a query string arrives as a space.
        let text = text.replace(" +", "+").replace(" -", "-").replace(' ', "+");
        let zoned = ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M%#z"]
            .iter()
            .find_map(|format| DateTime::parse_from_str(&text, format).ok().map(|time| time.naive_utc()));
        let plain = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"]
            .iter()
            .find_map(|format| NaiveDateTime::parse_from_str(&text, format).ok());
        let date = NaiveDate::parse_from_str(&text, "%Y-%m-%d").ok().map(|date| date.and_time(NaiveTime::MIN));
        let starts_with_year = text.find('-') == Some(4);
        zoned.or(plain).or(date).filter(|_| starts_with_year).map(|time| Self(time.and_utc())).ok_or_else(|| {
            format!("{} is not a time; write the year first, as in 2027-01-31 or 2027-01-31T09:30:00Z", quoted(typed))
        })
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_moment_agree() {
        for text in [
            "2027-01-31T09:30:00Z",
            " 2027-01-31t09:30:00.000z ",
            "2027-01-31 09:30",
            "2027/01/31 09:30:00 UTC",
            "2027-01-31T11:30:00+02:00",
            "2027-01-31T11:30:00 02:00",
            "2027-01-31 04:30:00 -0500",
        ] {
            assert_eq!(iso(text.parse::<Moment>().unwrap().0), "2027-01-31T09:30:00.000Z", "{text}");
        }
    }

    #[test]
    fn an_ambiguous_date_is_refused() {
        for text in ["01/02/2027", "01/02/03", "yesterday", ""] {
            assert!(text.parse::<Moment>().unwrap_err().contains("year first"), "{text}");
        }
    }
}
