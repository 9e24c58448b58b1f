//! A payload as template values, which keep their published text and charge for each look inside.

use std::{fmt, sync::Arc};

use minijinja::{
    Value,
    value::{Enumerator, Object, ObjectRepr},
};

use crate::{
    RuleError,
    budget::{STEP, spend},
    json::{Document, Kind, Node},
};

/// An object, an array, or a number that is to be printed as it was published.
pub struct Part {
    document: Arc<Document<'static>>,
    index: usize,
    repr: ObjectRepr,
    /// Where an array's items or an object's keys are in the document.
    entries: Vec<usize>,
}

pub fn parse(text: &str) -> Result<Value, RuleError> {
    value_at(&Arc::new(Document::index(text.to_owned())?), 0).ok_or_else(crate::budget::exhausted)
}

fn value_at(document: &Arc<Document<'static>>, index: usize) -> Option<Value> {
    let node = document.node(index);
    spend(STEP + if node.count() == 1 { node.raw().len() } else { 0 })?;
    let (repr, entries): (_, Vec<usize>) = match node.kind() {
        Kind::Null => return Some(Value::from(())),
        Kind::Bool(value) => return Some(value.into()),
        Kind::Integer(value) => {
            return Some(i64::try_from(value).map_or_else(|_| value.into(), Value::from));
        }
        Kind::Float(value) if value.is_finite() => return Some(value.into()),
        Kind::String(text) => return Some(Value::from(&*text)),
        Kind::Float(_) => (ObjectRepr::Plain, Vec::new()),
        Kind::Array => (ObjectRepr::Seq, node.children().map(|item| item.index).collect()),
        Kind::Object => (ObjectRepr::Map, node.children().step_by(2).map(|key| key.index).collect()),
    };
    spend(size_of_val(entries.as_slice()))?;
    Some(Value::from_object(Part { document: document.clone(), index, repr, entries }))
}

impl Part {
    pub fn node(&self) -> Node<'_> {
        self.document.node(self.index)
    }

    /// The member `name` if it is a number, with its published text: 10.50, not 10.5.
    pub fn exact_number(&self, name: &str) -> Option<Value> {
        let index = self.find(name)?;
        let raw = self.document.node(index).raw();
        raw.starts_with(|first: char| first == '-' || first.is_ascii_digit()).then(|| {
            Value::from_object(Part {
                document: self.document.clone(),
                index,
                repr: ObjectRepr::Plain,
                entries: Vec::new(),
            })
        })
    }

    /// Of repeated keys the last counts, as in filters and schemas.
    fn find(&self, name: &str) -> Option<usize> {
        if self.repr != ObjectRepr::Map {
            return None;
        }
        let keys = self.entries.iter().rev().map(|index| self.document.node(*index));
        keys.map_while(|key| spend(key.raw().len()).map(|()| key))
            .find(|key| key.text() == name)
            .map(|key| key.index + 1)
    }
}

impl Object for Part {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.repr
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let index = match self.repr {
            ObjectRepr::Seq => *self.entries.get(key.as_usize()?)?,
            _ => self.find(key.as_str()?)?,
        };
        value_at(&self.document, index)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.repr {
            ObjectRepr::Seq => Enumerator::Seq(self.entries.len()),
            ObjectRepr::Map => {
                let part = self.clone();
                Enumerator::RevKeyValueIter(Box::new((0..self.entries.len()).map(move |position| {
                    let at = |offset| value_at(&part.document, part.entries[position] + offset).unwrap_or_default();
                    (at(0), at(1))
                })))
            }
            _ => Enumerator::NonEnumerable,
        }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.node().raw())
    }
}
