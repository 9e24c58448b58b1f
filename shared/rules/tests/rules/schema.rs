use proptest::prelude::*;
use serde_json::{Map, Value, json};
use setline_rules::Schema;

use crate::{AWKWARD, assert_fails, nested, seeded};

fn compile(schema: Value) -> Schema {
    Schema::compile(&schema.to_string()).unwrap()
}

#[test]
fn a_mismatch_names_the_place_and_the_rule() {
    let schema = compile(
        json!({"type": "object", "required": ["a"], "properties": {"a": {"items": {"enum": [1]}}, "big": {"type": "integer"}, "huge": {"minimum": 1}}}),
    );
    assert_eq!(schema.check(Some(AWKWARD)), Ok(()));
    assert_fails(schema.check(Some(r#"{"a": [1, "hunter2"]}"#)), "payload/a/1 breaks the schema's `enum` rule");
    assert_fails(schema.check(Some("{}")), r#""a" is a required property"#);
    assert_fails(schema.check(None), "`type`");
    let draft4 =
        compile(json!({"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 1, "exclusiveMinimum": true}));
    assert_fails(draft4.check(Some("1")), "exclusiveMinimum");
}

#[test]
fn unusable_schemas_are_refused() {
    for (schema, expected) in [
        (r#"{"$ref": "https://schemas.test/a.json"}"#, "only to its own parts"),
        (r#"{"$ref": "file:///schemas/a.json"}"#, "only to its own parts"),
        (r#"{"type": "text"}"#, "#/type"),
        (r#"{"pattern": "(?=a)"}"#, "look-around"),
        ("{", "not JSON"),
    ] {
        assert_fails(Schema::compile(schema), expected);
    }
}

#[test]
fn self_reference_does_not_overflow_the_stack() {
    assert_eq!(compile(json!({"$ref": "#"})).check(Some("1")), Ok(()));
    for (links, depth) in [(1, 30), (1, 256), (100, 128), (1200, 10)] {
        let link =
            |n: usize| (n.to_string(), json!({"allOf": [{"$ref": format!("#/$defs/{}", n + 1)}], "minItems": 0}));
        let mut chain: Map<_, _> = (0..links).map(link).collect();
        chain.insert(links.to_string(), json!({"type": "array", "items": {"$ref": "#"}}));
        let schema = compile(json!({"$ref": "#/$defs/0", "$defs": chain}));
        assert_eq!(schema.check(Some(&nested("[", "", "]", depth))), Ok(()));
        assert_fails(schema.check(Some(&nested("[", "1", "]", depth))), "payload/0/0");
    }
}

#[test]
fn branching_references_do_not_multiply_the_work() {
    let branch = json!({"type": "array", "items": {"$ref": "#"}});
    assert_fails(compile(json!({"anyOf": [branch, branch]})).check(Some(&nested("[", "1", "]", 128))), "payload");
}

#[test]
fn a_schema_that_would_take_for_ever_to_prepare_is_refused() {
    let to_all = |prefix: &str| Value::from_iter((0..20).map(|n| json!({"$ref": format!("{prefix}{n}")})));
    let defs = |each: &dyn Fn(usize) -> Value| Value::from_iter((0..20).map(|n| (n.to_string(), each(n))));
    let by_id =
        defs(&|n| json!({"$id": format!("urn:{n}"), "$dynamicAnchor": format!("a{n}"), "allOf": to_all("urn:")}));
    assert_fails(Schema::compile(&json!({"$ref": "urn:0", "$defs": by_id}).to_string()), "`$id`");
    let looping = defs(&|_| json!({"anyOf": to_all("#/$defs/"), "properties": {"a": true}}));
    let closed = json!({"$ref": "#/$defs/0", "unevaluatedProperties": false, "$defs": looping});
    assert_fails(Schema::compile(&closed.to_string()), "neither loop");

    let tree = compile(json!({
        "$id": "urn:tree", "allOf": [{"$ref": "#/$defs/node"}], "unevaluatedProperties": false,
        "$defs": {"node": {"properties": {"id": true, "children": {"items": {"$ref": "#"}}}}},
        "examples": [{"id": "a"}],
    }));
    assert_eq!(tree.check(Some(r#"{"children": [{"id": 1}]}"#)), Ok(()));
    assert_fails(tree.check(Some(r#"{"id": 1, "other": 2}"#)), "unevaluatedProperties");
}

#[test]
fn a_verdict_has_a_budget_that_grows_with_the_payload() {
    let ones = |count| json!(vec![1; count]).to_string();
    let wide = compile(json!({"items": {"allOf": Vec::from_iter((5..1900).map(|n| json!({"not": {"minimum": n}})))}}));
    assert_eq!(wide.check(Some(&ones(10))), Ok(()));
    assert_fails(wide.check(Some(&ones(2_000))), "too much work");
    assert_eq!(compile(json!({"items": {"type": "integer", "minimum": 0}})).check(Some(&ones(250_000))), Ok(()));

    let long = json!("ab".repeat(200_000)).to_string();
    assert_fails(compile(json!({"pattern": "[ab]*a[ab]{5000}c"})).check(Some(&long)), "too much work");
    assert_eq!(compile(json!({"pattern": "^[a-z]+$"})).check(Some(&long)), Ok(()));
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = "[\"\\\\\\]}, a\\né😀]{0,6}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter)
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_payload_is_read_as_serde_reads_it(value in any_json(), other in any_json()) {
        let schema = compile(json!({"const": value}));
        prop_assert_eq!(schema.check(Some(&format!("{value:#}"))), Ok(()));
        prop_assert_eq!(schema.check(Some(&other.to_string())).is_ok(), value == other);
    }
}
