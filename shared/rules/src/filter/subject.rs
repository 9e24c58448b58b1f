//! An event as CEL values.

use std::{
    collections::HashMap,
    sync::{OnceLock, atomic::AtomicUsize},
};

use cel::{
    common::{
        types::{CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt},
        value::{CowVal, Val},
    },
    context::VariableResolver,
};

use crate::{
    Facts, RuleError,
    json::{Document, Kind, Node},
};

pub const VARIABLES: &[&str] = &["type", "eventType", "tags", "payload", "data"];

/// No filter can reach below this level, yet the engine recurses through whatever it compares.
/// So deeper parts are kept as their text.
const OPAQUE_DEPTH: usize = 32;

/// One event as filters see it. Its payload is parsed when a filter first reads it.
pub struct Subject<'a> {
    facts: Facts<'a>,
    tags: OnceLock<CelList<'static>>,
    payload: OnceLock<Result<Box<dyn Val>, RuleError>>,
    /// The work that filters have done on it so far.
    pub(super) spent: AtomicUsize,
}

impl<'a> Subject<'a> {
    pub fn new(facts: Facts<'a>) -> Self {
        Self { facts, tags: OnceLock::new(), payload: OnceLock::new(), spent: AtomicUsize::new(0) }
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
                let convert = || self.facts.tags.iter().cloned().map(string).collect::<Vec<_>>().into();
                Some(CowVal::Borrowed(self.tags.get_or_init(convert)))
            }
            "payload" | "data" => {
                // With no payload every key is missing, so that `has(payload.a)` is false.
                let parse = || Ok(convert(Document::index(self.facts.payload.unwrap_or("{}"))?.root(), 0));
                Some(CowVal::Borrowed(self.payload.get_or_init(parse).as_deref().ok()?))
            }
            _ => None,
        }
    }
}

fn string(text: String) -> Box<dyn Val> {
    Box::new(CelString::from(text))
}

fn convert(node: Node<'_>, depth: usize) -> Box<dyn Val> {
    let inner = |child| convert(child, depth + 1);
    match node.kind() {
        Kind::Array | Kind::Object if depth == OPAQUE_DEPTH => Box::new(CelBytes::from(node.raw().as_bytes().to_vec())),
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
        Kind::Array => Box::new(CelList::from(node.children().map(inner).collect::<Vec<_>>())),
        Kind::Object => {
            let members = node.members().map(|(key, value)| (CelMapKey::from(key.into_owned()), inner(value)));
            Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
        }
    }
}
