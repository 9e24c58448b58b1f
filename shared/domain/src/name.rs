//! What may be called what, and which event types a pattern covers.

use crate::Problem;
use crate::problem::quoted;

/// Event types under this prefix are Setline's own.
pub const RESERVED_PREFIX: &str = "setline.";

fn checked(field: &str, text: &str, max_bytes: usize, allows: fn(char) -> bool, rule: &str) -> Result<String, Problem> {
    let name = text.trim();
    if name.is_empty() || name.len() > max_bytes {
        return Err(Problem::invalid(field, format!("must be 1 to {max_bytes} bytes long")));
    }
    if name.chars().all(|c| c == '.') || !name.chars().all(allows) {
        return Err(Problem::invalid(field, format!("{} is not allowed: {rule}", quoted(name))));
    }
    Ok(name.to_owned())
}

/// A service's name is the first word of a routing key.
pub fn service(text: &str) -> Result<String, Problem> {
    let allows = |c: char| !c.is_control() && !".*#/".contains(c);
    checked("name", text, 100, allows, "a service's name cannot hold . * # / or a control character")
}

/// The name of a user, a channel or a key: whatever the sender calls it.
pub fn label(text: &str) -> Result<String, Problem> {
    checked("name", text, 255, |c| !c.is_control(), "a name cannot hold a control character or be only dots")
}

const EVENT_TYPE_RULE: &str = "an event type is made of letters, digits and . _ - :";

fn in_event_type(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-:".contains(c)
}

/// An event type's name travels in a header and a routing key.
pub fn event_type(text: &str) -> Result<String, Problem> {
    let name = checked("name", text, 150, in_event_type, EVENT_TYPE_RULE)?;
    if is_reserved(&name) {
        return Err(Problem::invalid("name", format!("names that start with `{RESERVED_PREFIX}` are Setline's own")));
    }
    Ok(name)
}

/// A word that goes into header names.
pub fn header_word(field: &str, text: &str) -> Result<String, Problem> {
    let allows = |c: char| c.is_ascii_alphanumeric() || c == '-';
    checked(field, text, 40, allows, "it goes into header names, so use letters, digits and -")
}

/// `*`, a prefix such as `invoice.*`, or one name.
pub fn pattern(text: &str) -> Result<String, Problem> {
    let pattern = text.trim();
    if pattern != "*" {
        let rule = "use an event type, a prefix such as `invoice.*`, or `*`";
        checked("eventTypes", pattern.strip_suffix(".*").unwrap_or(pattern), 150, in_event_type, rule)?;
    }
    Ok(pattern.to_owned())
}

pub fn is_wildcard(pattern: &str) -> bool {
    pattern.ends_with('*')
}

pub fn is_reserved(event_type: &str) -> bool {
    has_prefix(event_type, RESERVED_PREFIX)
}

pub fn covers(pattern: &str, event_type: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some("") => !is_reserved(event_type),
        Some(prefix) => has_prefix(event_type, prefix),
        None => pattern.eq_ignore_ascii_case(event_type),
    }
}

fn has_prefix(text: &str, prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

/// Free text such as a description. Blank is none.
pub fn text(field: &str, text: Option<String>, max_bytes: usize) -> Result<Option<String>, Problem> {
    match text {
        Some(text) if text.len() > max_bytes => Err(Problem::invalid(field, format!("is over {max_bytes} bytes long"))),
        text => Ok(text.filter(|text| !text.trim().is_empty())),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn patterns_cover_what_they_say() {
        assert!(covers("invoice.*", "invoice.line.added"));
        assert!(covers("Invoice.Paid", "invoice.paid"));
        assert!(!covers("invoice.*", "invoices.paid"));
        assert!(!covers("invoice.*", "invoice"));
        assert!(!covers("*", "setline.message.dead"));
        assert!(covers("setline.*", "setline.message.dead"));
        assert!(pattern("inv*ce").is_err());
        assert!(pattern("*.paid").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_valid_name_is_its_own_pattern_and_falls_under_star(text in "[ -~é]{0,12}", other in "\\PC{0,12}") {
            if let Ok(name) = event_type(&text) {
                prop_assert!(covers(&pattern(&text).unwrap(), &name) && covers("*", &name));
                prop_assert_eq!(covers(&name, &other), name.eq_ignore_ascii_case(&other));
            }
        }
    }
}
