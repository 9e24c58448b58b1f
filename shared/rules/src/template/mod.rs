//! MiniJinja templates.

mod engine;
mod output;
mod payload;
mod prepare;

use std::error::Error as _;

use minijinja::{Environment, ErrorKind, Value};

use self::output::Output;
use crate::{Facts, RuleError, budget, error::check_source};

const MAX_SOURCE_BYTES: usize = 64 * 1024;
const BUDGET: usize = 32 * 1024 * 1024;
const NAME: &str = "template";
const VARIABLES: &[&str] = &[
    "id",
    "event",
    "eventType",
    "workspaceId",
    "user",
    "createdAt",
    "title",
    "body",
    "url",
    "tags",
    "test",
    "data",
    "payload",
];

/// How printed values are kept in their place. The template's own text is never touched.
#[derive(Clone, Copy)]
pub enum Escape {
    /// The output is JSON: a value is escaped inside a string, and is a JSON value outside one.
    Json,
    Plain,
    With(fn(&str) -> String),
}

pub struct Template {
    environment: Environment<'static>,
    escape: Escape,
    /// The variables that it uses; no others are built.
    variables: Vec<&'static str>,
}

pub struct TemplateInput<'a> {
    pub facts: Facts<'a>,
    pub id: &'a str,
    pub user: &'a str,
    pub created_at: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub url: Option<&'a str>,
    pub test: bool,
}

impl Template {
    pub fn compile(source: &str, escape: Escape) -> Result<Template, RuleError> {
        check_source("template", source, MAX_SOURCE_BYTES)?;
        let mut environment = engine::ENVIRONMENT.clone();
        environment.add_template_owned(NAME, prepare::prepare(source)?).map_err(syntax_error)?;
        let used = environment.get_template(NAME).map_err(syntax_error)?.undeclared_variables(false);
        let is_known =
            |name: &str| VARIABLES.contains(&name) || environment.globals().any(|(global, _)| global == name);
        if let Some(unknown) = used.iter().filter(|name| !is_known(name)).min() {
            return Err(RuleError::unknown("variable", unknown, VARIABLES));
        }
        let variables = VARIABLES.iter().copied().filter(|name| used.contains(*name)).collect();
        Ok(Template { environment, escape, variables })
    }

    pub fn render(&self, input: &TemplateInput) -> Result<String, RuleError> {
        budget::within(BUDGET, || {
            let uses_payload = self.variables.iter().any(|name| matches!(*name, "data" | "payload"));
            let payload = input.facts.payload.filter(|_| uses_payload).map_or(Ok(Value::from(())), payload::parse)?;
            let context = Value::from_pairs(self.variables.iter().map(|name| (*name, input.variable(name, &payload))));
            let mut output = Output::new(self.escape);
            let rendered = self
                .environment
                .get_template(NAME)
                .and_then(|template| template.render_captured_to(context, &mut output).map(drop));
            rendered.map_err(explain)?;
            output.finish()
        })
    }
}

impl TemplateInput<'_> {
    fn variable(&self, name: &str, payload: &Value) -> Value {
        match name {
            "id" => self.id.into(),
            "event" | "eventType" => self.facts.event_type.into(),
            "workspaceId" | "user" => self.user.into(),
            "createdAt" => self.created_at.into(),
            "title" => self.title.into(),
            "body" => self.body.into(),
            "url" => self.url.into(),
            "tags" => self.facts.tags.iter().map(String::as_str).collect(),
            "test" => self.test.into(),
            _ => payload.clone(),
        }
    }
}

fn on_line(line: Option<usize>, problem: impl std::fmt::Display) -> RuleError {
    RuleError::new(line.map_or_else(|| problem.to_string(), |line| format!("line {line}: {problem}")))
}

fn syntax_error(error: minijinja::Error) -> RuleError {
    on_line(error.line(), error.detail().map_or_else(|| error.kind().to_string(), str::to_owned))
}

/// The engine's details may quote values, so only this crate's own are passed on.
fn explain(error: minijinja::Error) -> RuleError {
    let own = error.source().and_then(|source| match source.downcast_ref::<std::io::Error>() {
        Some(refused_write) => refused_write.get_ref()?.downcast_ref::<RuleError>(),
        None => source.downcast_ref(),
    });
    match (own, error.kind()) {
        (Some(own), _) => on_line(error.line(), own),
        (_, ErrorKind::OutOfFuel) => budget::exhausted(),
        (_, ErrorKind::UndefinedError) => on_line(error.line(), undefined("a value")),
        (_, ErrorKind::InvalidOperation) => {
            on_line(error.line(), "an operator or filter could not use the value that it was given")
        }
        (_, kind) => on_line(error.line(), kind),
    }
}

fn undefined(what: &str) -> RuleError {
    RuleError::new(format!("{what} is undefined; test it with {{% if %}} or add | default(...)"))
}

impl From<RuleError> for minijinja::Error {
    fn from(error: RuleError) -> Self {
        Self::from(ErrorKind::InvalidOperation).with_source(error)
    }
}
