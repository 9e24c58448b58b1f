use proptest::prelude::*;
use serde_json::{Value, json};
use setline_rules::{Escape, Facts, RuleError, Template, TemplateInput};

use crate::{AWKWARD, assert_fails, large_payload, nested, seeded};

const SLACK: Escape = Escape::With(|text| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));

pub fn input<'a>(title: &'a str, payload: &'a str) -> TemplateInput<'a> {
    let facts = Facts { event_type: "invoice.paid", tags: &[], payload: Some(payload) };
    TemplateInput { facts, id: "m1", user: "acme", created_at: "today", title, body: "", url: None, test: false }
}

fn render(source: &str, escape: Escape, payload: &str) -> Result<String, RuleError> {
    Template::compile(source, escape)?.render(&input("<Hi>", payload))
}

#[test]
fn everyday_templates_render() {
    let payload = r#"{"b": 10.50, "a": [{"n": 2}, {"n": 3}], "s": "x"}"#;
    for (source, expected) in [
        (
            "{{ id }} {{ event }} {{ workspaceId }} {{ createdAt }} {{ test }} {{ tags }}{{ url }}",
            "m1 invoice.paid acme today false []",
        ),
        ("{% if data.x %}a{% endif %}{{ data.x | default('b') }}{{ url | default('c') }}{{ 'd' if data.x }}", "bc"),
        ("{% for l in data.a %}{{ l.n * (1 + loop.index) * 2 }}{{ ',' if not loop.last }}{% endfor %}", "8,18"),
        ("{% for k, v in payload | items %}{{ k }}{% endfor %} {{ data.b }} {{ data.b + 1 }}", "bas 10.50 11.5"),
        (
            "{{ data.a | map(attribute='n') | sum }} {{ data.a[-1].n }} {{ data.a | length }} {{ (data).s ~ data['s'] * 2 }}",
            "5 3 2 xxx",
        ),
        (
            "{% set t = title | upper %}{{ t[1:3] }} {{ '%.2f' | format(data.b) }} {{ range(2) }} {{ data.s is eq data.s }}",
            "HI 10.50 [0,1] true",
        ),
        ("{{ 's' in data and data.x is not defined }} {{ -data.b*2 }} {{ data.a.0.n }}", "true -21.0 2"),
    ] {
        assert_eq!(render(source, Escape::Plain, payload).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn json_keeps_the_published_text() {
    assert_eq!(render("{{ data }}", Escape::Json, AWKWARD).unwrap(), AWKWARD);
    assert_eq!(render("{{ {'d': data} | tojson }}", Escape::Json, AWKWARD).unwrap(), format!(r#"{{"d":{AWKWARD}}}"#));
    let parts = render(
        r#"[{{ data.z }},{{ data.big | tojson }},{{ data.huge }},{{ url }},{{ body }},"{{ url }}"]"#,
        Escape::Json,
        AWKWARD,
    );
    assert_eq!(parts.unwrap(), r#"[1.10,123456789012345678901234567890,1e999,null,"",""]"#);
    let large = large_payload();
    assert!(render("{{ data | tojson }}", Escape::Json, &large).unwrap() == large);
}

#[test]
fn no_trick_gets_past_the_escaping() {
    for printed in [
        "{{ title }}",
        "{{ title | safe }}",
        "{% set t %}{{ title }}{% endset %}{{ t | safe }}",
        "{% filter safe %}{{ title }}{% endfilter %}",
    ] {
        assert_eq!(render(&format!("<b>{printed}"), SLACK, "1").unwrap(), "<b>&lt;Hi&gt;");
    }
    assert_eq!(render("{{ data | tojson }}", SLACK, r#"["<"]"#).unwrap(), r#"["&lt;"]"#);
}

#[test]
fn mistakes_are_refused_when_compiled() {
    for (source, expected) in [
        ("{{ titel }}", "`titel`; use one of: id"),
        ("\n{{ title | shout }}", "line 2: unknown filter `shout`"),
        ("{% if title %}", "line 1"),
        ("{% include 'x' %}", "not include"),
        ("{% autoescape false %}{% endautoescape %}", "autoescape"),
        ("{{ title.upper() }}", "use a filter"),
    ] {
        assert_fails(Template::compile(source, Escape::Plain), expected);
    }
}

#[test]
fn failures_never_quote_values() {
    for (source, expected) in [
        ("{{ data.x }}", "line 1: `x` is undefined"),
        ("{{ data[data.s] }}", "undefined"),
        ("{{ data.s | int }}", "could not use"),
        ("{a: {{ data.s }}}", "not valid JSON"),
        (r#""\{{ data.s }}""#, "backslash"),
    ] {
        assert_fails(render(source, Escape::Json, r#"{"s": "hunter2"}"#), expected);
    }
}

#[test]
fn runaway_templates_are_stopped() {
    let payload = large_payload();
    let repeated = |step: &str| {
        format!("{{% set x = [title] %}}{}{{{{ x | string }}}}", format!("{{% set x = {step} %}}").repeat(60))
    };
    for (source, expected) in [
        (repeated("[x, x, x]").as_str(), "too much work"),
        (&repeated("x + x"), "too much work"),
        (&repeated("[x]"), "levels deep"),
        ("{{ ([data] * 9999) | string }}", "multiplied"),
        ("{{ (9999 * ([data] if title else 1)) | string }}", "multiplied"),
        ("{% for a in data.items %}{% for b in data.items %}{% endfor %}{% endfor %}", "too much work"),
        ("{% for a in data.items %}{% if data.text %}{% endif %}{% endfor %}", "too much work"),
        ("{{ data.items | join(data.text) }}", "too much work"),
        ("{{ data.text | replace('x', data.text) }}", "too much work"),
        ("{{ title | indent(999999999999, true) }}", "too much work"),
        ("{{ '%999999999999s' | format(title) }}", ""),
        ("{{ data.text }}{{ data.text }}{{ data.text }}", "output is longer"),
    ] {
        assert_fails(render(source, Escape::Plain, &payload), expected);
    }
}

#[test]
fn no_depth_overflows_the_stack() {
    let payload = nested("[", "1", "]", 256);
    for depth in [7, 15, 30, 60, 99, 149, 250, 500, 2000] {
        let shapes = [
            ("(", ")"),
            ("[", "]"),
            ("not ", ""),
            ("-", ""),
            ("", "|list"),
            ("", "+data"),
            ("", "[0]"),
            ("1 if 0 else ", ""),
        ];
        let expressions =
            shapes.map(|(open, close)| format!("{{{{ ({}) == data }}}}", nested(open, "data", close, depth)));
        let innermost = format!("{{{{ {} }}}}", nested("(", "1", ")", 16));
        let blocks = [
            nested("{% if 1 %}", &innermost, "{% endif %}", depth),
            format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(depth)),
        ];
        for source in expressions.iter().chain(&blocks) {
            let outcome = render(source, Escape::Plain, &payload);
            assert!(depth < 2000 || outcome.is_err());
        }
    }
}

#[test]
fn views_of_views_do_not_overflow_the_stack() {
    for view in ["x[0:]", "x | reverse", "x | chain([])", "x[0:] + []"] {
        let step = format!("{{% set x = {view} %}}");
        let run = |steps: &str| render(&format!("{{% set x = [1] %}}{steps}{{{{ x }}}}"), Escape::Plain, "1");
        assert_eq!(run(&step.repeat(64)).unwrap(), "[1]");
        assert_fails(run(&step.repeat(65)), "at most 64");
        assert_eq!(run(&format!("{{% for i in range(5000) %}}{step}{{% endfor %}}")).unwrap(), "[1]");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn event_text_stays_in_its_place(text in "([\"\\\\{}\\[\\],:\\x00-\\x1f]|\\PC){0,20}") {
        let source = r#"{"a": {{ title }}, "b": "\"Hi\\{{ title | safe }}", {{ "k" ~ title }}: {{ data | tojson }}, "c": "{{ data }}", "d": {{ data[title][0] }}}"#;
        let data = json!({&text: [&text]});
        let body = Template::compile(source, Escape::Json).unwrap().render(&input(&text, &data.to_string())).unwrap();
        let expected = json!({"a": text, "b": format!("\"Hi\\{text}"), format!("k{text}"): data, "c": data.to_string(), "d": text});
        prop_assert_eq!(serde_json::from_str::<Value>(&body).unwrap(), expected);
    }
}
