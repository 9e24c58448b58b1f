//! Says why a payload does not fit.
//!
//! The validator's verdict is quick, but its explanation gathers the errors of every `anyOf` and
//! `oneOf` branch, which in a recursive schema doubles with each level of the payload. So each
//! such schema gets a keyword that charges the budget and abandons the search when it is spent.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use jsonschema::{Keyword, ValidationError, Validator};
use serde_json::Value;

use crate::{
    RuleError,
    budget::{self, STEP, spend},
};

pub const TOLL: &str = "x-setline-toll";
const BUDGET: usize = 8 * 1024 * 1024;
/// Roughly the size of the errors that one set of branches leaves behind.
const TOLL_COST: usize = 1024;

pub struct Toll;

impl<'i> Keyword<'i> for Toll {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        // Unwinding is the only way out of the validator. This form skips the panic hook.
        spend(TOLL_COST).and_then(|()| weigh(instance)).ok_or_else(|| resume_unwind(Box::new(Toll)))
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        true
    }
}

/// A branch's error holds a copy of the value.
fn weigh(value: &Value) -> Option<()> {
    spend(STEP + value.as_str().map_or(0, str::len))?;
    match value {
        Value::Array(items) => items.iter().try_for_each(weigh),
        Value::Object(members) => members.values().try_for_each(weigh),
        _ => Some(()),
    }
}

pub fn add_tolls(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(add_tolls),
        Value::Object(members) => {
            let subschemas = members.iter_mut().filter(|(keyword, _)| !matches!(keyword.as_str(), "const" | "enum"));
            subschemas.for_each(|(_, member)| add_tolls(member));
            let branches = |keyword| members.get(keyword).and_then(Value::as_array);
            if ["anyOf", "oneOf", "allOf"].into_iter().filter_map(branches).flatten().any(Value::is_object) {
                members.insert(TOLL.into(), true.into());
            }
        }
        _ => {}
    }
}

pub fn first_mismatch(validator: &Validator, payload: &Value) -> Result<(), RuleError> {
    let search = || budget::within(BUDGET, || validator.validate(payload).map_err(mismatch));
    catch_unwind(AssertUnwindSafe(search)).unwrap_or_else(|cause| {
        if !cause.is::<Toll>() {
            resume_unwind(cause);
        }
        Err(RuleError::new("the payload does not fit the schema, which has too many branches to say where"))
    })
}

fn mismatch(error: ValidationError<'_>) -> RuleError {
    let (place, rule) = (error.instance_path(), error.kind().keyword());
    RuleError::new(format!("payload{place} breaks the schema's `{rule}` rule: {}", error.masked_with("the value")))
}
