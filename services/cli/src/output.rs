//! What people see: tables and records in which users' text is only ever text.

use std::io::{self, IsTerminal, Write};

use heck::ToTitleCase;
use indexmap::IndexMap;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::value::RawValue;
use setline_domain::problem::shortened;
use unicode_width::UnicodeWidthStr;

const WIDEST_CELL: usize = 60;

/// An object of the API's, with its fields in order and its values as they were written.
pub type Record = IndexMap<String, Box<RawValue>>;

/// Spells out, the way JSON would, whatever could steer a terminal or reorder a line.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' => safe.extend(c.escape_default()),
            '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                safe.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => safe.push(c),
        }
    }
    safe
}

/// The same JSON value on one line. Its line breaks and tabs can only be between tokens.
pub fn inert_json(json: &str) -> String {
    let lines = json.split(['\n', '\r', '\t']).map(str::trim_ascii).filter(|line| !line.is_empty());
    inert(&lines.collect::<Vec<_>>().join(" "))
}

/// Unlike `println!`, this returns an error when the reader has gone.
pub fn print(line: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// A program gets the bytes exactly.
pub fn write_json(json: &str) -> io::Result<()> {
    let mut out = io::stdout();
    if out.is_terminal() { write!(out, "{}", inert_json(json)) } else { write!(out, "{json}") }
}

pub fn print_json(json: &str) -> io::Result<()> {
    write_json(json).and_then(|()| print(""))
}

/// `1 event`, `2 events`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Drawn on standard error, and only if that is a terminal.
pub fn progress_bar(length: Option<u64>) -> ProgressBar {
    let template = if length.is_some() { "{bar:30} {percent}%  {msg}, {eta} left" } else { "{spinner} {msg}" };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    length.map_or_else(ProgressBar::new_spinner, ProgressBar::new).with_style(style)
}

/// A field's value as a person would write it, or nothing for none.
pub fn field(record: &Record, name: &str) -> String {
    let Some(json) = record.get(name).map(|value| value.get()) else { return String::new() };
    if matches!(name, "payload" | "example" | "schema") && json != "null" {
        return inert_json(json);
    }
    match serde_json::from_str(json) {
        Ok(serde_json::Value::Null) => String::new(),
        Ok(serde_json::Value::String(time)) if name.ends_with("At") => {
            time.split_once('.').map_or_else(|| inert(&time), |(seconds, _)| inert(seconds) + "Z")
        }
        Ok(serde_json::Value::String(text)) => inert(&text),
        Ok(serde_json::Value::Number(number)) if number.is_f64() => {
            number.as_f64().map(|exact| ((exact * 1e4).round() / 1e4).to_string()).unwrap_or_default()
        }
        _ => {
            serde_json::from_str::<Vec<String>>(json).map_or_else(|_| inert_json(json), |list| inert(&list.join(", ")))
        }
    }
}

/// A line for each field that has a value.
pub fn print_record(record: &Record) -> io::Result<()> {
    let fields = record.keys().map(|name| (inert(name), field(record, name)));
    let fields: Vec<_> = fields.filter(|(_, value)| !value.is_empty()).collect();
    let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    fields.iter().try_for_each(|(name, value)| print(format_args!("{name:width$}  {value}")))
}

/// Takes its rows a page at a time, so a column may widen on the way down.
pub struct Table {
    columns: Vec<(&'static str, usize)>,
    started: bool,
}

impl Table {
    /// `fields` are separated by spaces.
    pub fn of(fields: &'static str) -> Self {
        Self { columns: fields.split(' ').map(|name| (name, 0)).collect(), started: false }
    }

    pub fn print(&mut self, records: &[Record]) -> io::Result<()> {
        let names = || self.columns.iter().map(|(name, _)| *name);
        let heading = (!self.started).then(|| names().map(|name| name.to_title_case().to_uppercase()).collect());
        let cells = |record| names().map(|name| shortened(&field(record, name), WIDEST_CELL)).collect();
        let rows: Vec<Vec<String>> = heading.into_iter().chain(records.iter().map(cells)).collect();
        self.started = true;
        for (index, (_, width)) in self.columns.iter_mut().enumerate() {
            *width = rows.iter().map(|row| row[index].width()).fold(*width, usize::max);
        }
        rows.iter().try_for_each(|row| {
            let padded = row.iter().zip(&self.columns).map(|(cell, (_, width))| {
                let cell = if cell.is_empty() { "-" } else { cell };
                format!("{cell}{}", " ".repeat(width + 2 - cell.width()))
            });
            print(padded.collect::<String>().trim_end())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_spelled_out_and_other_text_is_kept() {
        assert_eq!(inert("\x1b[2J\u{9b}1m\u{202e}é 日本\r\n"), r"\u001b[2J\u009b1m\u202eé 日本\r\n");
        assert_eq!(inert_json("{\r\n\"a\":\t\"\u{9b}\\n\"}"), r#"{ "a": "\u009b\n"}"#);
    }
}
