//! An index over JSON text. Unlike a parsed tree it keeps each value's own text, and it takes all
//! that a payload may hold: huge numbers, lone surrogates and the full depth.

use std::{borrow::Cow, fmt};

use serde::{Deserializer, de};

use crate::RuleError;

/// Bounds every recursion over a payload.
const MAX_DEPTH: usize = 256;

pub struct Document<'a> {
    text: Cow<'a, str>,
    /// Every key and value, in the order of the text.
    spans: Vec<Span>,
    pub depth: usize,
}

#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
    /// The first span that is not inside this one.
    next: u32,
}

#[derive(Clone, Copy)]
pub struct Node<'d> {
    document: &'d Document<'d>,
    pub index: usize,
}

pub enum Kind<'d> {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    String(Cow<'d, str>),
    Array,
    Object,
}

impl<'a> Document<'a> {
    /// The text was validated when it was published; this only finds its parts.
    pub fn index(text: impl Into<Cow<'a, str>>) -> Result<Self, RuleError> {
        let text = text.into();
        let (spans, depth) = scan(text.as_bytes())
            .ok_or_else(|| RuleError::new(format!("the payload is not JSON of at most {MAX_DEPTH} levels")))?;
        Ok(Self { text, spans, depth })
    }

    pub fn node(&self, index: usize) -> Node<'_> {
        Node { document: self, index }
    }

    pub fn root(&self) -> Node<'_> {
        self.node(0)
    }
}

fn scan(text: &[u8]) -> Option<(Vec<Span>, usize)> {
    u32::try_from(text.len()).ok()?;
    let mut spans: Vec<Span> = Vec::with_capacity(text.len().min(4096) / 8);
    let mut open: Vec<usize> = Vec::new();
    let (mut at, mut depth) = (0, 0);
    while let Some(byte) = text.get(at) {
        let start = at as u32;
        at += 1;
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' | b',' | b':' => continue,
            b']' | b'}' => {
                let (closed, next) = (open.pop()?, spans.len() as u32);
                spans[closed] = Span { end: at as u32, next, ..spans[closed] };
                continue;
            }
            b'[' | b'{' => {
                open.push(spans.len());
                depth = depth.max(open.len());
            }
            b'"' => loop {
                at += text.get(at..)?.iter().position(|byte| matches!(byte, b'"' | b'\\'))? + 1;
                if text[at - 1] == b'"' {
                    break;
                }
                at += 1;
            },
            _ => at += text[at..].iter().take_while(|byte| !b",]} \t\r\n".contains(byte)).count(),
        }
        spans.push(Span { start, end: at as u32, next: spans.len() as u32 + 1 });
    }
    (open.is_empty() && !spans.is_empty() && depth <= MAX_DEPTH).then_some((spans, depth))
}

impl<'d> Node<'d> {
    /// The value exactly as it was published.
    pub fn raw(self) -> &'d str {
        let span = self.document.spans[self.index];
        &self.document.text[span.start as usize..span.end as usize]
    }

    pub fn kind(self) -> Kind<'d> {
        let raw = self.raw();
        match raw.as_bytes()[0] {
            b'n' => Kind::Null,
            b't' => Kind::Bool(true),
            b'f' => Kind::Bool(false),
            b'"' => Kind::String(self.text()),
            b'[' => Kind::Array,
            b'{' => Kind::Object,
            _ => raw.parse().map_or_else(|_| Kind::Float(raw.parse().unwrap_or(f64::NAN)), Kind::Integer),
        }
    }

    /// A string's or key's text. A lone surrogate becomes replacement characters.
    pub fn text(self) -> Cow<'d, str> {
        let raw = self.raw();
        if raw.contains('\\') {
            serde_json::Deserializer::from_str(raw).deserialize_bytes(Lossy).unwrap_or_default().into()
        } else {
            raw.trim_matches('"').into()
        }
    }

    /// An array's items, or an object's keys and values in turn.
    pub fn children(self) -> impl Iterator<Item = Node<'d>> {
        let after = |index: usize| self.document.spans[index].next as usize;
        let end = after(self.index);
        let inside = move |index: usize| (index < end).then(|| self.document.node(index));
        std::iter::successors(inside(self.index + 1), move |child| inside(after(child.index)))
    }

    pub fn members(self) -> impl Iterator<Item = (Cow<'d, str>, Node<'d>)> {
        let mut children = self.children();
        std::iter::from_fn(move || Some((children.next()?.text(), children.next()?)))
    }

    /// How many keys and values it holds at any depth, itself included.
    pub fn count(self) -> usize {
        self.document.spans[self.index].next as usize - self.index
    }
}

struct Lossy;

impl de::Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}
