//! An event as CEL values.

use std::{collections::HashMap, sync::OnceLock};

use cel::{
    common::{
        types::{
            CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt,
        },
        value::{CowVal, Val},
    },
    context::VariableResolver,
};

use crate::{
    Facts, RuleError,
    json::{Document, Kind, Node},
};

pub const VARIABLES: &[&str] = &["type", "eventType", "tags", "payload", "data"];

/// One event as filters see it. Its payload is parsed when a filter first reads it.
pub struct Subject<'a> {
    facts: Facts<'a>,
    tags: OnceLock<CelList<'static>>,
    payload: OnceLock<Result<Box<dyn Val>, RuleError>>,
}

impl<'a> Subject<'a> {
    pub fn new(facts: Facts<'a>) -> Self {
        Self { facts, tags: OnceLock::new(), payload: OnceLock::new() }
    }

    pub(super) fn failure(&self) -> Option<RuleError> {
        self.payload.get()?.as_ref().err().cloned()
    }
}

impl VariableResolver for Subject<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        match variable {
            "type" | "eventType" => Some(CowVal::owned(CelString::from(self.facts.event_type))),
            "tags" => {
                let convert =
                    || self.facts.tags.iter().cloned().map(string).collect::<Vec<_>>().into();
                Some(CowVal::Borrowed(self.tags.get_or_init(convert)))
            }
            "payload" | "data" => {
                // With no payload every key is missing, so that `has(payload.a)` is false.
                let parse =
                    || Ok(convert(Document::index(self.facts.payload.unwrap_or("{}"))?.root()));
                Some(CowVal::Borrowed(self.payload.get_or_init(parse).as_deref().ok()?))
            }
            _ => None,
        }
    }
}

fn string(text: String) -> Box<dyn Val> {
    Box::new(CelString::from(text))
}

fn convert(node: Node<'_>) -> Box<dyn Val> {
    match node.kind() {
        Kind::Null => Box::new(CelNull),
        Kind::Bool(value) => Box::new(CelBool::from(value)),
        Kind::Integer(value) => match (i64::try_from(value), u64::try_from(value)) {
            (Ok(signed), _) => Box::new(CelInt::from(signed)),
            (_, Ok(unsigned)) => Box::new(CelUInt::from(unsigned)),
            _ => Box::new(CelDouble::from(value as f64)),
        },
        // JSON has one kind of number: 5.0 is 5.
        Kind::Float(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => {
            Box::new(CelInt::from(value as i64))
        }
        Kind::Float(value) => Box::new(CelDouble::from(value)),
        Kind::String(text) => string(text.into_owned()),
        Kind::Array => Box::new(CelList::from(node.children().map(convert).collect::<Vec<_>>())),
        Kind::Object => {
            let members = node
                .members()
                .map(|(key, value)| (CelMapKey::from(key.into_owned()), convert(value)));
            Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
        }
    }
}
