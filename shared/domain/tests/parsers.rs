//! Properties of the parsers. `PROPTEST_CASES=100000` makes a long run.

use chrono::{DateTime, FixedOffset};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;
use serde_json::value::RawValue;
use setline_domain::catalog::{EventType, Service, ServiceInput};
use setline_domain::event::{Content, EventInput, PayloadLimits};
use setline_domain::history::{HistoryFilter, Paging, Window};
use setline_domain::policy::Overrides;
use setline_domain::time::{Moment, iso};
use setline_domain::{MessageId, Problem, ProblemKind, input, name};
use uuid::Uuid;

const FIELDS: &[&str] = &[
    "name",
    "Name",
    "brand",
    "header_prefix",
    "embedOrigins",
    "publishRateLimit",
    "retry",
    "delays",
    "success",
    "timeout",
    "autoDisable",
    "failures",
    "after-seconds",
    "example",
    "payload",
    "tags",
    "title",
    "",
    "\\u0000",
    "\\ud800",
];
const SCALARS: &[&str] = &[
    "null",
    "true",
    "0",
    "-0",
    "1",
    "2.5",
    "-1",
    "1e999",
    "1e-999",
    "2147483648",
    "\"NaN\"",
    "\"inf\"",
    "\" 5 \"",
    "\"\"",
    "\"shop\"",
    "\"2xx\"",
    "\"\\ud800\"",
    "\"\\u0000\"",
    "\"https://*.a.example:1/\"",
];

/// Valid JSON, mostly made of words that the inputs know.
fn document() -> impl Strategy<Value = String> {
    fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
        let member = (select(FIELDS), value).prop_map(|(name, value)| format!("\"{name}\" : {value}"));
        prop::collection::vec(member, 0..3).prop_map(|members| format!("{{{}}}", members.join(",")))
    }
    let scalar =
        prop_oneof![4 => select(SCALARS).prop_map(String::from), 1 => ".{0,9}".prop_map(|it| json!(it).to_string())];
    object(scalar.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(|all| format!("[{}]", all.join(","))),
            object(inner)
        ]
    }))
}

/// Reads a body as each kind of input. What is taken must survive storage, and a refusal must be fit to show.
fn read_as_everything(body: &[u8]) {
    let service = input::parse::<ServiceInput>(body)
        .and_then(|input| Service::new(ServiceInput { name: input.name.or(Some("shop".into())), ..input }));
    if let Ok(Service { defaults, .. }) = &service {
        assert_eq!(&serde_json::from_value::<Overrides>(json!(defaults)).unwrap(), defaults);
    }
    let event_type = input::parse(body).and_then(EventType::new);
    let content = input::parse(body).and_then(|input| Content::new(input, PayloadLimits { bytes: 40, nesting: 2 }));
    [service.err(), event_type.err(), content.err()].into_iter().flatten().for_each(assert_fit_to_show);
}

fn assert_fit_to_show(problem: Problem) {
    let detail = problem.to_string();
    assert!(matches!(problem.kind, ProblemKind::Malformed | ProblemKind::Invalid | ProblemKind::TooLarge));
    assert!((1..1_500).contains(&detail.len()) && !detail.contains('\0'), "{detail:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_document_is_read_or_refused_briefly(json in document()) {
        read_as_everything(json.as_bytes());
    }

    #[test]
    fn so_is_a_damaged_one(json in document(), place: prop::sample::Index, byte: u8) {
        let mut bytes = json.into_bytes();
        *place.get_mut(&mut bytes) = byte;
        read_as_everything(&bytes);
        let is_json = serde_json::from_slice::<&RawValue>(&bytes).is_ok();
        let refusal = input::parse::<EventInput>(&bytes).err();
        prop_assert_eq!(refusal.is_some_and(|problem| problem.kind == ProblemKind::Malformed), !is_json);
    }

    #[test]
    fn a_payload_keeps_its_bytes(payload in document(), name in "[pP]_?[aA]y-?load", space in "[ \r\n\t]{0,3}") {
        let json = format!("{space}{{\"{name}\":{space}{payload}{space}}}{space}");
        let event: EventInput = input::parse(json.as_bytes()).unwrap();
        prop_assert_eq!(event.payload.as_ref().map(|json| json.get()), Some(payload.as_str()));
    }

    #[test]
    fn any_query_is_read_or_refused_briefly(
        pairs in prop::collection::vec(("state|event|from|user|.{0,5}", "dead|2027-01-31|(?s).{0,20}"), 0..4),
    ) {
        match input::from_pairs::<HistoryFilter>(pairs.iter().map(|(name, value)| (name.into(), value.into()))) {
            Ok(filter) => prop_assert!(filter.user.is_none_or(|user| pairs.iter().any(|pair| pair.1 == user))),
            Err(problem) => assert_fit_to_show(problem),
        }
    }

    #[test]
    fn a_cursor_leads_on_from_the_last_row(id: u128) {
        let page = Window { below: Uuid::max(), limit: 1 }.page(vec![id, 0], |id| Uuid::from_u128(*id));
        prop_assert_eq!(Paging { limit: None, cursor: page.next_cursor }.window().unwrap().below.as_u128(), id);
    }

    #[test]
    fn any_cursor_or_id_is_read_or_refused(text in "(?s).{0,40}|[ {]?[0-9a-fA-F]{31,33}[ }]?|[0-9a-fé-]{36}", limit: Option<i32>) {
        let window = Paging { limit: limit.map(|limit| limit % 2_000), cursor: Some(text.clone()) }.window();
        if let Some(id) = MessageId::parse(&text) {
            prop_assert!(id.event().0 <= id.0 && id.0 <= id.event().last_message().0);
            prop_assert_eq!(id.event().created_at(), id.created_at());
        }
        match window {
            Ok(window) => prop_assert!((1..=1_000).contains(&window.limit) && MessageId::parse(&text) == Some(MessageId(window.below))),
            Err(problem) => assert_fit_to_show(problem),
        }
    }

    #[test]
    fn spellings_of_a_moment_agree(
        seconds in 0..253_402_000_000_i64,
        quarters in -48..56,
        format in select(&["%+", "%F %T%z", "%Y/%-m/%-d %-H:%M:%S %:z", " %Ft%T%.3f%:z\r\n", "%F  %T,000 %z"][..]),
    ) {
        let time = DateTime::from_timestamp(seconds, 0).unwrap();
        let typed = time.with_timezone(&FixedOffset::east_opt(quarters * 900).unwrap()).format(format).to_string();
        prop_assert_eq!(typed.parse(), Ok(Moment(time)));
    }

    #[test]
    fn any_moment_that_is_read_can_be_written(
        text in "(0000|0001|9999|2027|[-+ 0-9]{4})[-/][01]?[0-9][-/][0-3]?[0-9]([T ][0-2]?[0-9]:[0-6]0(:[0-6]0(\\.[0-9]{1,12})?)?)?(Z| UTC|[-+ ][0-2][0-9]:?30|.)?|(?s).{0,30}",
    ) {
        if let Ok(Moment(time)) = text.parse() {
            prop_assert_eq!(DateTime::parse_from_rfc3339(&iso(time)).unwrap().timestamp(), time.timestamp());
        }
    }

    #[test]
    fn a_name_that_is_taken_is_settled_and_fits_a_routing_key(service in "(?s).{0,110}|[ a.é]{0,5}", event_type in "[ -~]{0,4}|[a-z.]{140,160}") {
        if let Ok(label) = name::label(&service) {
            prop_assert_eq!(name::label(&label), Ok(label));
        }
        if let (Ok(service), Ok(event_type)) = (name::service(&service), name::event_type(&event_type)) {
            let key = format!("{service}.{event_type}");
            prop_assert!(key.len() <= 255);
            prop_assert_eq!(key.split_once('.'), Some((service.as_str(), event_type.as_str())));
        }
    }

    #[test]
    fn a_pattern_covers_whole_words_only(typed in "[ aAé.*]{0,6}", event_type in "(setline\\.)?[aAé.]{1,6}") {
        if let Ok(pattern) = name::pattern(&typed) {
            let (pattern_words, words): (Vec<_>, Vec<_>) = (pattern.split('.').collect(), event_type.split('.').collect());
            let same = |a: &[&str], b: &[&str]| a.join(".").eq_ignore_ascii_case(&b.join("."));
            let expected = match pattern_words.as_slice() {
                ["*"] => words[0] != "setline",
                [start @ .., "*"] => words.len() > start.len() && same(start, &words[..start.len()]),
                whole => same(whole, &words),
            };
            prop_assert_eq!(name::covers(&pattern, &event_type), expected);
        }
    }
}
