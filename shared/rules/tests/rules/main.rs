mod filter;
mod schema;
mod template;

use proptest::test_runner::{Config, RngSeed};

/// Valid JSON that ordinary parsers refuse or alter.
const AWKWARD: &str =
    r#"{"z": 1.10, "big": 123456789012345678901234567890, "huge": 1e999, "lone": "\ud800", "a": [ ]}"#;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), cases: 128, failure_persistence: None, ..Config::default() }
}

fn nested(open: &str, middle: &str, close: &str, depth: usize) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

/// Nearly 2 MiB: a long text and 2,000 numbers.
fn large_payload() -> String {
    serde_json::json!({"text": "x".repeat(2_000_000), "items": Vec::from_iter(0..2000)}).to_string()
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, setline_rules::RuleError>, expected: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("expected an error with: {expected}")).to_string();
    assert!(error.contains(expected) && !error.contains("hunter2") && error.chars().count() <= 300, "{error}");
}

#[test]
fn rules_can_be_shared_between_threads() {
    use setline_rules::{Facts, Filter, Schema, Subject, Template};
    let filter = Filter::compile("payload.z > 1").unwrap();
    let schema = Schema::compile("true").unwrap();
    let template = Template::compile("{{ title }}", setline_rules::Escape::Plain).unwrap();
    let subject = Subject::new(Facts { event_type: "a", tags: &[], payload: Some(AWKWARD) });
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!((filter.matches(&subject), schema.check(None)), (Ok(true), Ok(()))));
        scope.spawn(|| assert_eq!(template.render(&template::input("Hi", "1")).unwrap(), "Hi"));
    });
}
