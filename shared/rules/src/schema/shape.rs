//! What a schema's form says about the cost of compiling and running it.

use regex_automata::nfa::thompson::NFA;
use serde_json::Value;

use crate::RuleError;

const MAX_OBJECTS: usize = 4000;
const MAX_PATTERNS: usize = 200;
pub const MAX_PATTERN_BYTES: usize = 512 * 1024;
/// `unevaluatedProperties` and `unevaluatedItems` follow every path through the subschemas that
/// apply to their own value, and do so where the budget cannot see it.
const MAX_PATH_STEPS: usize = 20_000;
const MAX_PATH_LENGTH: usize = 128;
/// At worst a search visits every state of its automaton for each byte.
const MAX_SEARCH_STEPS: usize = 1 << 30;

#[derive(Default)]
pub struct Shape {
    pub objects: usize,
    references: usize,
    has_inner_id: bool,
    /// Draft 4 spells it `id`, which in any other is just a word, as in an example.
    has_inner_old_id: bool,
    has_draft_4: bool,
    patterns: usize,
    /// The most automaton states that one keyword takes a text through.
    widest_search: usize,
    depth: usize,
}

impl Shape {
    pub fn of(schema: &Value) -> Result<Self, RuleError> {
        let (mut shape, mut unevaluated) = (Self::default(), Vec::new());
        shape.measure(schema, 1, &mut unevaluated);
        let has_inner_id = shape.has_inner_id || (shape.has_inner_old_id && shape.has_draft_4);
        let mut paths = Paths { root: schema, steps: 0 };
        let refusal = if shape.objects > MAX_OBJECTS || shape.patterns > MAX_PATTERNS {
            format!("the schema has more than {MAX_OBJECTS} objects or {MAX_PATTERNS} patterns")
        } else if shape.references > 0 && has_inner_id {
            // A subschema would be compiled again for each way to it through those with an id.
            "in a schema with references only the root can have an `$id`; refer to parts as #/$defs/name".into()
        } else if unevaluated.into_iter().any(|start| paths.follow(start, 0).is_none()) {
            "the references that `unevaluatedProperties` or `unevaluatedItems` follows must be like #/$defs/name, \
             and must neither loop nor branch over and over"
                .into()
        } else {
            return Ok(shape);
        };
        Err(RuleError::new(refusal))
    }

    fn measure<'s>(&mut self, value: &'s Value, depth: usize, unevaluated: &mut Vec<&'s Value>) {
        self.depth = self.depth.max(depth);
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.measure(item, depth + 1, unevaluated)),
            Value::Object(members) => {
                self.objects += 1;
                for (keyword, member) in members {
                    match (keyword.as_str(), member) {
                        ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(_)) => self.references += 1,
                        ("$id", Value::String(id)) if depth > 1 && !id.starts_with('#') => self.has_inner_id = true,
                        ("id", Value::String(id)) if depth > 1 && !id.starts_with('#') => self.has_inner_old_id = true,
                        ("$schema", Value::String(draft)) => self.has_draft_4 |= draft.contains("draft-04"),
                        ("unevaluatedProperties" | "unevaluatedItems", _) => unevaluated.push(value),
                        ("pattern", Value::String(pattern)) => self.measure_search([pattern].into_iter()),
                        ("patternProperties", Value::Object(patterns)) => self.measure_search(patterns.keys()),
                        _ => {}
                    }
                    self.measure(member, depth + 1, unevaluated);
                }
            }
            _ => {}
        }
    }

    fn measure_search<'a>(&mut self, patterns: impl ExactSizeIterator<Item = &'a String>) {
        self.patterns += patterns.len();
        if self.patterns <= MAX_PATTERNS {
            self.widest_search = self.widest_search.max(patterns.filter_map(|pattern| states(pattern)).sum());
        }
    }

    /// The validator follows a reference at most once for one value, but again for each level below.
    pub fn most_levels(&self, payload_depth: usize) -> usize {
        match self.references {
            0 => self.depth,
            references => self.objects.min((references + 1) * self.depth) * (payload_depth + 1),
        }
    }

    pub fn longest_searchable_text(&self) -> usize {
        MAX_SEARCH_STEPS / self.widest_search.max(1)
    }
}

struct Paths<'s> {
    root: &'s Value,
    steps: usize,
}

impl Paths<'_> {
    /// `None` if they are too many or too long, or go through a reference that is no plain pointer.
    fn follow(&mut self, schema: &Value, length: usize) -> Option<()> {
        self.steps += 1;
        if self.steps > MAX_PATH_STEPS || length > MAX_PATH_LENGTH {
            return None;
        }
        for (keyword, member) in schema.as_object().into_iter().flatten() {
            let next: Vec<&Value> = match (keyword.as_str(), member) {
                ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => branches.iter().collect(),
                ("dependentSchemas" | "dependencies", Value::Object(branches)) => branches.values().collect(),
                ("not" | "if" | "then" | "else", branch) => vec![branch],
                ("$ref", Value::String(to)) if !to.contains('%') => vec![self.root.pointer(to.strip_prefix('#')?)?],
                ("$ref" | "$dynamicRef" | "$recursiveRef", _) => return None,
                _ => Vec::new(),
            };
            next.into_iter().try_for_each(|next| self.follow(next, length + 1))?;
        }
        Some(())
    }
}

/// `None` for a pattern that the validator will refuse.
fn states(pattern: &str) -> Option<usize> {
    let config = NFA::config().nfa_size_limit(Some(MAX_PATTERN_BYTES));
    let automaton = NFA::compiler().configure(config).build(&jsonschema_regex::to_rust_regex(pattern).ok()?).ok()?;
    Some(automaton.states().len())
}
