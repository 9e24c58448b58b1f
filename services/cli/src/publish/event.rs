//! An event as it is sent.

use serde::Serialize;
use serde_json::value::RawValue;
use setline_domain::catalog::Json;
use setline_domain::event::EventInput;
use setline_domain::input;

/// What an event in a file gets if it has none of its own.
pub struct Defaults {
    pub user: Option<String>,
    pub event_type: Option<String>,
    /// The start of every idempotency key.
    pub key: String,
}

impl Defaults {
    /// Reads the file's `number`-th event as the server would, and returns what to send.
    pub fn complete(&self, json: &RawValue, number: u64) -> Result<String, String> {
        let mut event: EventInput = input::from_raw(json).map_err(|problem| problem.to_string())?;
        let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        event.user = given(event.user).or_else(|| self.user.clone());
        event.event_type = given(event.event_type).or_else(|| self.event_type.clone());
        event.idempotency_key = given(event.idempotency_key).or_else(|| Some(format!("{}-{number}", self.key)));
        Ok(to_json(&event))
    }
}

pub fn to_json(event: &EventInput) -> String {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Value<'a> {
        Text(&'a String),
        List(&'a Vec<String>),
        Json(&'a Json),
    }
    let EventInput { event_type, user, payload, idempotency_key, title, body, url, tags } = event;
    let fields = [
        ("eventType", event_type.as_ref().map(Value::Text)),
        ("user", user.as_ref().map(Value::Text)),
        ("idempotencyKey", idempotency_key.as_ref().map(Value::Text)),
        ("title", title.as_ref().map(Value::Text)),
        ("body", body.as_ref().map(Value::Text)),
        ("url", url.as_ref().map(Value::Text)),
        ("tags", tags.as_ref().map(Value::List)),
        ("payload", payload.as_ref().map(Value::Json)),
    ];
    let mut json = Vec::with_capacity(256 + payload.as_ref().map_or(0, |payload| payload.get().len()));
    let given = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
    serde::Serializer::collect_map(&mut serde_json::Serializer::new(&mut json), given).expect("the keys are strings");
    String::from_utf8(json).expect("JSON is UTF-8")
}
