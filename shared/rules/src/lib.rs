//! Filters, templates and schemas. Filters and templates come from untrusted customers and run on
//! async workers, so each is bounded in size, nesting, time and memory.

mod budget;
mod error;
mod filter;
mod json;
mod schema;
mod template;

pub use error::RuleError;
pub use filter::{Filter, Subject};
pub use schema::Schema;
pub use template::{Escape, Template, TemplateInput};

/// What both filters and templates know of an event.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub event_type: &'a str,
    pub tags: &'a [String],
    /// Valid JSON text.
    pub payload: Option<&'a str>,
}
