//! Printing. Values are escaped as they enter the final output, after every filter has run, so
//! nothing that a template does can get event text past the escaping.

use std::{cell::Cell, fmt, io, sync::Arc};

use minijinja::{
    Error, State, Value,
    value::{Object, ObjectRepr, ValueKind},
};
use serde::de::IgnoredAny;

use super::{Escape, payload::Part};
use crate::RuleError;

const MAX_OUTPUT_BYTES: usize = 4 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Literal,
    Text,
    Json,
    /// As text it is empty.
    Null,
}

thread_local! {
    /// What is being written. The engine offers no other way from its formatter to its writer.
    static WRITING: Cell<Piece> = const { Cell::new(Piece::Literal) };
}

/// What `tojson` gives. It is not a string, because no filter may edit it and leave it trusted.
#[derive(Debug)]
pub struct JsonText(pub String);

impl Object for JsonText {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The engine's formatter: one write for each printed value.
pub fn print(out: &mut minijinja::Output, _: &mut State, value: &Value) -> Result<(), Error> {
    let mut json = String::new();
    let (piece, text) = match value.as_str() {
        Some(text) => (Piece::Text, text),
        // Only `a if b` with no `else` gets here undefined.
        None if value.is_undefined() => return Ok(()),
        None if value.is_none() => (Piece::Null, ""),
        None => {
            write_json(value, &mut json)?;
            (Piece::Json, json.as_str())
        }
    };
    WRITING.set(piece);
    let written = out.write_str(text);
    WRITING.set(Piece::Literal);
    Ok(written?)
}

pub fn write_json(value: &Value, json: &mut String) -> Result<(), Error> {
    if let Some(part) = value.downcast_object_ref::<Part>() {
        json.push_str(part.node().raw());
        return Ok(());
    }
    if let Some(JsonText(text)) = value.downcast_object_ref() {
        json.push_str(text);
        return Ok(());
    }
    match value.kind() {
        ValueKind::Undefined => return Err(super::undefined("a value").into()),
        ValueKind::None => json.push_str("null"),
        ValueKind::Bool => json.push_str(if value.is_true() { "true" } else { "false" }),
        ValueKind::Number if f64::try_from(value.clone()).is_ok_and(|number| !number.is_finite()) => {
            return Err(RuleError::new("a calculation gave no finite number").into());
        }
        ValueKind::Number => json.push_str(&value.to_string()),
        ValueKind::String => json.push_str(&quote(value.as_str().unwrap_or_default())),
        kind => write_collection(value, kind == ValueKind::Map, json)?,
    }
    Ok(())
}

fn write_collection(collection: &Value, is_map: bool, json: &mut String) -> Result<(), Error> {
    json.push(if is_map { '{' } else { '[' });
    for (position, mut item) in collection.try_iter()?.enumerate() {
        if position > 0 {
            json.push(',');
        }
        if is_map {
            json.push_str(&quote(&item.to_string()));
            json.push(':');
            item = collection.get_item(&item)?;
        }
        write_json(&item, json)?;
    }
    json.push(if is_map { '}' } else { ']' });
    Ok(())
}

fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("a string is always JSON")
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    InString,
    AfterBackslash,
}

pub struct Output {
    text: String,
    escape: Escape,
    /// Where the template's own text has got to, read as JSON.
    place: Place,
}

impl Output {
    pub fn new(escape: Escape) -> Self {
        Self { text: String::with_capacity(512), escape, place: Place::Outside }
    }

    pub fn finish(self) -> Result<String, RuleError> {
        if matches!(self.escape, Escape::Json) {
            serde_json::from_str::<IgnoredAny>(&self.text)
                .map_err(|error| RuleError::new(format!("the output is not valid JSON: {error} of the output")))?;
        }
        Ok(self.text)
    }

    fn add(&mut self, piece: Piece, text: &str) -> Result<(), RuleError> {
        match (self.escape, piece, self.place) {
            (Escape::Json, Piece::Literal, _) => {
                self.place = text.bytes().fold(self.place, Place::after);
                self.push(text)
            }
            (Escape::Plain, ..) | (_, Piece::Literal, _) | (Escape::Json, Piece::Json, Place::Outside) => {
                self.push(text)
            }
            (Escape::With(escape), ..) => self.push(&escape(text)),
            (_, Piece::Null, Place::Outside) => self.push("null"),
            (_, _, Place::Outside) => self.push(&quote(text)),
            (_, _, Place::InString) => {
                let quoted = quote(text);
                self.push(&quoted[1..quoted.len() - 1])
            }
            (_, _, Place::AfterBackslash) => {
                Err(RuleError::new("a value cannot follow a lone backslash in a JSON string"))
            }
        }
    }

    fn push(&mut self, text: &str) -> Result<(), RuleError> {
        if self.text.len() + text.len() > MAX_OUTPUT_BYTES {
            return Err(RuleError::new(format!("the output is longer than {MAX_OUTPUT_BYTES} bytes")));
        }
        self.text.push_str(text);
        Ok(())
    }
}

impl Place {
    fn after(self, byte: u8) -> Place {
        match (self, byte) {
            (Place::Outside, b'"') | (Place::AfterBackslash, _) => Place::InString,
            (Place::InString, b'"') => Place::Outside,
            (Place::InString, b'\\') => Place::AfterBackslash,
            (place, _) => place,
        }
    }
}

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    /// Unlike the default, this sees empty writes, which in JSON become `""` or `null`.
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.add(WRITING.get(), &String::from_utf8_lossy(bytes)).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
