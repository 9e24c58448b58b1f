//! JSON Schemas for payloads.

mod meter;
mod shape;

use std::thread;

use jsonschema::{PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use serde_json::Value;

use self::{
    meter::{Allowance, Metered, MeteredJson},
    shape::{MAX_PATTERN_BYTES, Shape},
};
use crate::{
    RuleError,
    error::check_source,
    json::{Document, Kind, Node},
};

const MAX_SOURCE_BYTES: usize = 256 * 1024;
/// The work that a check may do. It grows with the payload, so a batch costs no more than its size allows.
const BUDGET: usize = 16 * 1024 * 1024;
const BUDGET_A_BYTE: usize = 1024;

/// The validator recurses once for each subschema that it enters. These say how many such levels
/// fit on the caller's stack, how many are allowed at all, and how much stack to set aside for one.
const INLINE_LEVELS: usize = 256;
const MAX_LEVELS: usize = 65_536;
const CHECK_FRAME_BYTES: usize = 4 * 1024;
const COMPILE_FRAME_BYTES: usize = 64 * 1024;
const BASE_STACK_BYTES: usize = 8 * 1024 * 1024;

pub struct Schema {
    validator: Validator<MeteredJson>,
    shape: Shape,
}

impl Schema {
    pub fn compile(json: &str) -> Result<Schema, RuleError> {
        check_source("schema", json, MAX_SOURCE_BYTES)?;
        let schema: Value =
            serde_json::from_str(json).map_err(|error| RuleError::new(format!("the schema is not JSON: {error}")))?;
        let shape = Shape::of(&schema)?;
        let validator = on_own_stack(shape.objects * COMPILE_FRAME_BYTES, || {
            let linear_time = PatternOptions::regex().size_limit(MAX_PATTERN_BYTES);
            jsonschema::options_for().offline().with_pattern_options(linear_time).build(&schema).map_err(unusable)
        })?;
        Ok(Schema { validator, shape })
    }

    /// A missing payload is checked as `null`.
    pub fn check(&self, payload: Option<&str>) -> Result<(), RuleError> {
        let payload = payload.unwrap_or("null");
        let document = Document::index(payload)?;
        let check = || self.judge(&to_value(document.root()), payload.len());
        match self.shape.most_levels(document.depth) {
            ..=INLINE_LEVELS => check(),
            levels @ ..=MAX_LEVELS => on_own_stack(levels * CHECK_FRAME_BYTES, check),
            _ => Err(RuleError::new("the payload nests too deeply for a schema with this many references")),
        }
    }

    /// The verdict comes first, because saying why gathers the errors of every branch and costs far more.
    fn judge(&self, payload: &Value, bytes: usize) -> Result<(), RuleError> {
        let allowance =
            Allowance { units: BUDGET + BUDGET_A_BYTE * bytes, longest_text: self.shape.longest_searchable_text() };
        let too_much = "checking it takes too much work; give the schema fewer branches or smaller patterns";
        let too_vague = "the payload does not fit the schema, which has too many branches to say where";
        match meter::within(allowance, || self.validator.is_valid(Metered(payload))) {
            None => Err(RuleError::new(too_much)),
            Some(true) => Ok(()),
            Some(false) => meter::within(allowance, || self.validator.validate(Metered(payload)).map_err(mismatch))
                .unwrap_or_else(|| Err(RuleError::new(too_vague))),
        }
    }
}

fn on_own_stack<T: Send>(bytes: usize, work: impl FnOnce() -> Result<T, RuleError> + Send) -> Result<T, RuleError> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(BASE_STACK_BYTES + bytes).spawn_scoped(scope, work);
        let finished = worker.map_err(|error| RuleError::new(format!("the schema could not be run: {error}")))?.join();
        finished.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn to_value(node: Node<'_>) -> Value {
    match node.kind() {
        Kind::Null => Value::Null,
        Kind::Bool(value) => value.into(),
        Kind::Integer(value) => {
            serde_json::Number::from_i128(value).map_or_else(|| (value as f64).into(), Value::Number)
        }
        Kind::Float(value) => value.clamp(f64::MIN, f64::MAX).into(),
        Kind::String(text) => text.into(),
        Kind::Array => node.children().map(to_value).collect(),
        Kind::Object => node.members().map(|(key, value)| (key, to_value(value))).collect(),
    }
}

fn mismatch(error: ValidationError<'_>) -> RuleError {
    let (place, rule) = (error.instance_path(), error.kind().keyword());
    RuleError::new(format!("payload{place} breaks the schema's `{rule}` rule: {}", error.masked_with("the value")))
}

fn unusable(error: ValidationError<'_>) -> RuleError {
    let place = error.instance_path();
    RuleError::new(match error.kind() {
        ValidationErrorKind::Referencing(_) => {
            format!("a schema can refer only to its own parts, never to a URL or a file: {error}")
        }
        ValidationErrorKind::Format { format } if format == "regex" => {
            format!("the pattern at #{place} is not valid, is too large, or uses look-around or back-references")
        }
        _ => format!("the schema is not valid at #{place}: {error}"),
    })
}
