//! A payload that charges the budget each time the validator looks at it.
//!
//! The validator has no limit of its own, and references can multiply its work without end. It
//! has no way to be stopped either, so a check that runs out is left by unwinding.

use std::{
    borrow::Cow,
    cell::Cell,
    iter::Map,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    slice,
    time::{Duration, Instant},
};

use jsonschema::{
    JsonType,
    json::{Array, Json, Node, NodeIdentity, Object, SerdeJson},
};
use serde_json::{Number, Value, map};

use crate::budget::{self, STEP, spend};

/// Only for work that the budget cannot see: subschemas that never look, and slow patterns.
const BACKSTOP: Duration = Duration::from_secs(5);
const UNITS_BETWEEN_CLOCK_READINGS: usize = 32 * 1024;
/// An error holds a copy of its value, and memory is dearer than time.
const COPY_FACTOR: usize = 32;
const ERROR_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub struct Allowance {
    pub units: usize,
    /// A search cannot be interrupted, so text that is too long for the patterns is not searched.
    pub longest_text: usize,
}

thread_local! {
    static LONGEST_TEXT: Cell<usize> = const { Cell::new(0) };
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    static UNTIMED: Cell<usize> = const { Cell::new(0) };
}

struct Overdrawn;

/// `None` if `check` needs more than its allowance.
pub fn within<T>(allowance: Allowance, check: impl FnOnce() -> T) -> Option<T> {
    LONGEST_TEXT.set(allowance.longest_text);
    DEADLINE.set(Some(Instant::now() + BACKSTOP));
    match catch_unwind(AssertUnwindSafe(|| budget::within(allowance.units, || Ok(check())))) {
        Ok(outcome) => outcome.ok(),
        Err(cause) if cause.is::<Overdrawn>() => None,
        Err(panic) => resume_unwind(panic),
    }
}

fn pay(units: usize) {
    UNTIMED.set(UNTIMED.get() + units);
    let overdue = || {
        UNTIMED.set(0);
        Some(Instant::now()) > DEADLINE.get()
    };
    if spend(units).is_none() || (UNTIMED.get() > UNITS_BETWEEN_CLOCK_READINGS && overdue()) {
        // Unlike a panic, this skips the hook that prints.
        resume_unwind(Box::new(Overdrawn));
    }
}

fn pay_to_search(text: &str) {
    pay(if text.len() > LONGEST_TEXT.get() { usize::MAX / 2 } else { text.len() });
}

fn weight(value: &Value) -> usize {
    STEP + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(members) => members.iter().map(|(name, value)| name.len() + weight(value)).sum(),
        _ => 0,
    }
}

pub struct MeteredJson;

impl Json for MeteredJson {
    type Node<'a> = Metered<'a, Value>;
    type PreparedKey = String;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>(buffer: &mut (), text: &str, check: impl FnOnce(Metered<'_, Value>) -> T) -> T {
        SerdeJson::with_string_node(buffer, text, |node| check(Metered(node)))
    }
}

pub struct Metered<'a, T>(pub &'a T);

impl<T> Clone for Metered<'_, T> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<'a, T> Metered<'a, T> {
    fn look(&self) -> &'a T {
        pay(STEP);
        self.0
    }
}

impl<'a> Node<'a, MeteredJson> for Metered<'a, Value> {
    type Object = Metered<'a, map::Map<String, Value>>;
    type Array = Metered<'a, Vec<Value>>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.look().as_object().map(Metered)
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.look().as_array().map(Metered)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.look().as_str().inspect(|text| pay_to_search(text)).map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.look().as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.look().as_bool()
    }

    fn is_null(&self) -> bool {
        self.look().is_null()
    }

    fn json_type(&self) -> JsonType {
        JsonType::from(self.look())
    }

    fn string_length(&self) -> Option<u64> {
        self.look().as_str().inspect(|text| pay(text.len())).map(|text| text.chars().count() as u64)
    }

    fn equals_value(&self, expected: &Value) -> bool {
        jsonschema::json::cmp::equal(self.look(), expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        pay(COPY_FACTOR * (ERROR_BYTES + weight(self.0)));
        Cow::Borrowed(self.0)
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(&self.look())
    }
}

type Member<'a> = (&'a str, Metered<'a, Value>);

impl<'a> Object<'a, MeteredJson> for Metered<'a, map::Map<String, Value>> {
    type Node = Metered<'a, Value>;
    type MemberName = &'a str;
    type MembersIter = Map<map::Iter<'a>, fn((&'a String, &'a Value)) -> Member<'a>>;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        self.look().get(key).map(Metered)
    }

    fn members(&self) -> Self::MembersIter {
        self.0.iter().map(|(name, value)| {
            pay_to_search(name);
            (name, Metered(Metered(value).look()))
        })
    }
}

impl<'a> Array<'a, MeteredJson> for Metered<'a, Vec<Value>> {
    type Node = Metered<'a, Value>;
    type ElementsIter = Map<slice::Iter<'a, Value>, fn(&'a Value) -> Metered<'a, Value>>;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        self.0.iter().map(|item| Metered(Metered(item).look()))
    }

    fn is_unique(&self) -> bool {
        pay(self.0.iter().map(weight).sum());
        jsonschema::json::unique::is_unique(self.0)
    }
}
