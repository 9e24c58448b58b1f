//! JSON Schemas for payloads.

mod explain;

use std::thread;

use jsonschema::{PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use serde_json::Value;

use crate::{
    RuleError,
    error::check_source,
    json::{Document, Kind, Node},
};

const MAX_SOURCE_BYTES: usize = 256 * 1024;
const MAX_OBJECTS: usize = 4000;
const MAX_PATTERNS: usize = 200;
const MAX_PATTERN_BYTES: usize = 512 * 1024;

/// The validator recurses once for each subschema that it enters. These say how many such levels
/// fit on the caller's stack, how many are allowed at all, and how much stack to set aside for one.
const INLINE_LEVELS: usize = 256;
const MAX_LEVELS: usize = 65_536;
const CHECK_FRAME_BYTES: usize = 4 * 1024;
const COMPILE_FRAME_BYTES: usize = 64 * 1024;
const BASE_STACK_BYTES: usize = 8 * 1024 * 1024;

pub struct Schema {
    validator: Validator,
    shape: Shape,
}

#[derive(Default)]
struct Shape {
    objects: usize,
    references: usize,
    patterns: usize,
    depth: usize,
}

impl Schema {
    pub fn compile(json: &str) -> Result<Schema, RuleError> {
        check_source("schema", json, MAX_SOURCE_BYTES)?;
        let mut schema: Value =
            serde_json::from_str(json).map_err(|error| RuleError::new(format!("the schema is not JSON: {error}")))?;
        let mut shape = Shape::default();
        shape.measure(&schema, 1);
        if shape.objects > MAX_OBJECTS || shape.patterns > MAX_PATTERNS {
            return Err(RuleError::new(format!(
                "the schema has more than {MAX_OBJECTS} objects or {MAX_PATTERNS} patterns"
            )));
        }
        explain::add_tolls(&mut schema);
        let validator = on_own_stack(shape.objects * COMPILE_FRAME_BYTES, || {
            let linear_time = PatternOptions::regex().size_limit(MAX_PATTERN_BYTES);
            jsonschema::options()
                .offline()
                .with_keyword(explain::TOLL, |_, _, _| Ok(Box::new(explain::Toll)))
                .with_pattern_options(linear_time)
                .build(&schema)
                .map_err(unusable)
        })?;
        Ok(Schema { validator, shape })
    }

    /// A missing payload is checked as `null`.
    pub fn check(&self, payload: Option<&str>) -> Result<(), RuleError> {
        let document = Document::index(payload.unwrap_or("null"))?;
        let check = || {
            let payload = to_value(document.root());
            if self.validator.is_valid(&payload) {
                return Ok(());
            }
            explain::first_mismatch(&self.validator, &payload)
        };
        match self.shape.most_levels(document.depth) {
            ..=INLINE_LEVELS => check(),
            levels @ ..=MAX_LEVELS => on_own_stack(levels * CHECK_FRAME_BYTES, check),
            _ => Err(RuleError::new("the payload nests too deeply for a schema with this many references")),
        }
    }
}

impl Shape {
    fn measure(&mut self, value: &Value, depth: usize) {
        self.depth = self.depth.max(depth);
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.measure(item, depth + 1)),
            Value::Object(members) => {
                self.objects += 1;
                for (keyword, member) in members {
                    match (keyword.as_str(), member) {
                        ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(_)) => self.references += 1,
                        ("pattern", Value::String(_)) => self.patterns += 1,
                        ("patternProperties", Value::Object(patterns)) => self.patterns += patterns.len(),
                        _ => {}
                    }
                    self.measure(member, depth + 1);
                }
            }
            _ => {}
        }
    }

    /// The validator follows a reference at most once for one value, but again for each level below.
    fn most_levels(&self, payload_depth: usize) -> usize {
        match self.references {
            0 => self.depth,
            references => self.objects.min((references + 1) * self.depth) * (payload_depth + 1),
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
