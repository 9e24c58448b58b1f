//! The one MiniJinja environment that all templates share.

use std::sync::LazyLock;

use minijinja::{Environment, Error, UndefinedBehavior, Value, value::ValueKind};

use super::{
    output::{self, JsonText},
    payload::Part,
    undefined,
};
use crate::{
    RuleError,
    budget::{self, STEP, spend},
};

/// Filters that `prepare` adds to a template.
pub const WEIGH: &str = "_weigh";
pub const FACTOR: &str = "_factor";
pub const PRINTED: &str = "_printed";

/// Enough to print the largest payload whole, at a quarter of a unit for each byte.
const FUEL: u64 = 600_000;
const MAX_VALUE_DEPTH: usize = 32;

pub static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_debug(false);
    environment.set_fuel(Some(FUEL));
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_formatter(output::print);
    // These can repeat a value, or make one hold itself, without paying for it.
    ["batch", "slice", "pprint"].into_iter().for_each(|name| environment.remove_filter(name));
    ["debug", "namespace"].into_iter().for_each(|name| environment.remove_global(name));
    environment.add_function("range", range);
    environment.add_filter("default", default);
    environment.add_filter("d", default);
    environment.add_filter("tojson", tojson);
    environment.add_filter(WEIGH, |value: Value| weigh(&value, 0).map(|()| value));
    environment.add_filter(FACTOR, factor);
    environment.add_filter(PRINTED, printed);
    environment
});

fn pay(units: usize) -> Result<(), Error> {
    spend(units).ok_or_else(|| budget::exhausted().into())
}

/// Charges for a value's full size. Fuel counts a list's slots but not what they hold.
fn weigh(value: &Value, depth: usize) -> Result<(), Error> {
    if depth > MAX_VALUE_DEPTH {
        return Err(RuleError::new(format!("a value nests more than {MAX_VALUE_DEPTH} levels deep")).into());
    }
    if let Some(part) = value.downcast_object_ref::<Part>() {
        return pay(part.node().raw().len() + part.node().count() * STEP / 4);
    }
    let text = value.as_str().or_else(|| value.downcast_object_ref().map(|JsonText(text)| text.as_str()));
    pay(STEP + text.map_or(0, str::len))?;
    if matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
        for item in value.try_iter()? {
            weigh(&item, depth + 1)?;
            if value.kind() == ValueKind::Map {
                weigh(&value.get_item(&item)?, depth + 1)?;
            }
        }
    }
    Ok(())
}

fn factor(value: Value) -> Result<Value, Error> {
    match value.as_object() {
        Some(_) => Err(RuleError::new("only numbers and text can be multiplied").into()),
        None => Ok(value),
    }
}

/// `parent.name` on its way to the output.
fn printed(parent: &Value, name: &str) -> Result<Value, Error> {
    let exact = parent.downcast_object_ref::<Part>().and_then(|part| part.exact_number(name));
    let value = exact.or_else(|| parent.get_attr(name).ok()).filter(|value| !value.is_undefined());
    value.ok_or_else(|| undefined(&format!("`{name}`")).into())
}

fn range(lower: isize, upper: Option<isize>, step: Option<isize>) -> Result<Value, Error> {
    let range = minijinja::functions::range(lower, upper, step)?;
    pay(range.len().unwrap_or(0) * STEP)?;
    Ok(range)
}

/// Unlike Jinja's it replaces null too, which is how JSON says that there is nothing.
fn default(value: Value, other: Option<Value>, if_false: Option<bool>) -> Value {
    let missing = value.is_undefined() || value.is_none() || (if_false == Some(true) && !value.is_true());
    if missing { other.unwrap_or_else(|| Value::from(())) } else { value }
}

fn tojson(value: &Value) -> Result<Value, Error> {
    let mut json = String::new();
    output::write_json(value, &mut json)?;
    pay(json.len())?;
    Ok(Value::from_object(JsonText(json)))
}
