//! Cuts a stream into events, holding little more than one at a time.
//!
//! The stream is any run of events, lists of events and `{"events": […]}` objects, which covers
//! JSON and JSON Lines alike. After broken JSON it goes on at the next line that is not indented
//! under the broken one.

use std::io::{self, Read};

use serde_json::value::RawValue;

const READ_BYTES: usize = 256 << 10;
/// The most that a server can be set to take in a request.
const LARGEST_EVENT: usize = 256 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Piece {
    /// Where it starts.
    pub line: u64,
    /// Whether it is in a list, where its line may not tell it from its neighbours.
    pub listed: bool,
    /// How many bytes of the stream are done with.
    pub offset: u64,
    pub json: Result<Box<RawValue>, String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    InList {
        wrapped: bool,
    },
    /// After the list of an `{"events": […]}`.
    BeforeBrace,
}

pub struct Splitter<Source> {
    source: Source,
    buffer: Vec<u8>,
    /// `buffer[start..end]` is read and not yet used.
    start: usize,
    end: usize,
    exhausted: bool,
    offset: u64,
    line: u64,
    indent: usize,
    /// Only white space has been passed on this line.
    at_line_start: bool,
    place: Place,
    /// Broken JSON was skipped, perhaps with the bracket that ends the list.
    skipped: bool,
}

impl<Source: Read> Splitter<Source> {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            exhausted: false,
            offset: 0,
            line: 1,
            indent: 0,
            at_line_start: true,
            place: Place::Outside,
            skipped: false,
        }
    }

    pub fn next(&mut self) -> io::Result<Option<Piece>> {
        loop {
            self.skip_while(|byte| byte.is_ascii_whitespace() || byte == b',')?;
            let (line, listed) = (self.line, self.place != Place::Outside);
            let json = match (self.peek(0)?, self.place) {
                (None, _) if !listed || self.skipped => return Ok(None),
                (None, _) => {
                    self.place = Place::Outside;
                    Err("the file ends before its list of events is closed".into())
                }
                (Some(first), _) if self.pass_punctuation(first)? => continue,
                (Some(_), Place::BeforeBrace) => {
                    self.place = Place::Outside;
                    Err(format!("`events` must be the only field{}", self.skip_broken()?))
                }
                (Some(_), _) => self.value()?,
            };
            return Ok(Some(Piece { line, listed, offset: self.offset, json }));
        }
    }

    /// Passes what opens or closes a list of events, and says whether there was any.
    fn pass_punctuation(&mut self, first: u8) -> io::Result<bool> {
        let (place, length) = match (self.place, first) {
            (Place::Outside, b'[') => (Place::InList { wrapped: false }, Some(1)),
            (Place::Outside, b'{') => {
                (Place::InList { wrapped: true }, self.length_of(&[b"{", br#""events""#, b":", b"["])?)
            }
            (Place::InList { wrapped: true }, b']') => (Place::BeforeBrace, Some(1)),
            (Place::InList { wrapped: false }, b']') | (Place::BeforeBrace, b'}') => (Place::Outside, Some(1)),
            // Files that were joined have one each.
            (place, 0xef) => (place, self.length_of(&[BYTE_ORDER_MARK])?),
            _ => return Ok(false),
        };
        if let Some(length) = length {
            self.place = place;
            self.advance(length);
        }
        Ok(length.is_some())
    }

    /// How many bytes these tokens and the white space between them take, if they come next.
    fn length_of(&mut self, tokens: &[&[u8]]) -> io::Result<Option<usize>> {
        let mut length = 0;
        for token in tokens {
            while self.peek(length)?.is_some_and(|byte| byte.is_ascii_whitespace()) {
                length += 1;
            }
            for expected in *token {
                if !self.peek(length)?.is_some_and(|byte| byte.eq_ignore_ascii_case(expected)) {
                    return Ok(None);
                }
                length += 1;
            }
        }
        Ok(Some(length))
    }

    fn value(&mut self) -> io::Result<Result<Box<RawValue>, String>> {
        let cause = loop {
            let mut text = &self.buffer[self.start..self.end];
            // A number that the last read cut short would look broken instead of unfinished.
            while let (false, [rest @ .., b'0'..=b'9' | b'.' | b'+' | b'-' | b'e' | b'E']) = (self.exhausted, text) {
                text = rest;
            }
            let waiting = self.end - self.start;
            match serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>().next() {
                Some(Ok(json)) => {
                    let json = json.to_owned();
                    self.advance(json.get().len());
                    return Ok(Ok(json));
                }
                Some(Err(error)) if !error.is_eof() || self.exhausted => break self.describe(&error),
                _ if waiting > LARGEST_EVENT => break format!("is over {LARGEST_EVENT} bytes long"),
                // A large one is parsed again only when twice as much of it is here.
                _ => drop(self.peek(if waiting < 4 * READ_BYTES { waiting } else { 2 * waiting })?),
            }
        };
        Ok(Err(cause + &self.skip_broken()?))
    }

    /// The parser counts from the start of the value.
    fn describe(&self, error: &serde_json::Error) -> String {
        let text = error.to_string();
        let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
        match error.line() as u64 {
            _ if error.is_eof() => "not valid JSON: it is never closed".into(),
            1 if self.at_line_start => format!("not valid JSON: {cause} at column {}", self.indent + error.column()),
            1 => format!("not valid JSON: {cause}"),
            line => format!("not valid JSON: {cause} on line {}", self.line + line - 1),
        }
    }

    /// Returns a remark on what else went with it, if anything may have.
    fn skip_broken(&mut self) -> io::Result<String> {
        let (first, indent, had_own_line) = (self.line, self.indent, self.at_line_start);
        self.skipped = true;
        loop {
            self.skip_while(|byte| byte != b'\n')?;
            let last = self.line;
            self.skip_while(|byte| byte.is_ascii_whitespace())?;
            let belongs = |byte| self.indent > indent || (self.indent == indent && matches!(byte, b'}' | b'"'));
            if !self.buffer[self.start..self.end].first().copied().is_some_and(belongs) {
                return Ok(match (last > first, had_own_line) {
                    (true, _) => format!("; skipped to the end of line {last}"),
                    (false, false) => "; skipped the rest of the line".into(),
                    (false, true) => String::new(),
                });
            }
        }
    }

    fn skip_while(&mut self, skips: impl Fn(u8) -> bool) -> io::Result<()> {
        while self.peek(0)?.is_some_and(&skips) {
            self.advance(self.buffer[self.start..self.end].iter().take_while(|byte| skips(**byte)).count());
        }
        Ok(())
    }

    fn advance(&mut self, count: usize) {
        let mut passed = &self.buffer[self.start..self.start + count];
        if passed.contains(&b'\n') {
            self.line += passed.iter().filter(|byte| **byte == b'\n').count() as u64;
            (self.indent, self.at_line_start) = (0, true);
            passed = passed.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        }
        if self.at_line_start {
            let rest = passed.trim_ascii_start();
            (self.indent, self.at_line_start) = (self.indent + passed.len() - rest.len(), rest.is_empty());
        }
        (self.start, self.offset) = (self.start + count, self.offset + count as u64);
    }

    /// Reads no more than it must, so that an event from a slow pipe is not kept waiting for the next.
    fn peek(&mut self, ahead: usize) -> io::Result<Option<u8>> {
        while self.start + ahead >= self.end && !self.exhausted {
            if self.start > 0 {
                self.buffer.copy_within(self.start..self.end, 0);
                (self.start, self.end) = (0, self.end - self.start);
            }
            self.buffer.resize(self.buffer.len().max(self.end + READ_BYTES), 0);
            let count = self.source.read(&mut self.buffer[self.end..])?;
            (self.end, self.exhausted) = (self.end + count, count == 0);
        }
        Ok(self.buffer[self.start..self.end].get(ahead).copied())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Gives so many bytes at a time.
    struct Trickle<'a>(&'a [u8], usize);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..self.1])
        }
    }

    fn split_reading(text: &str, at_a_time: usize) -> Vec<String> {
        let mut splitter = Splitter::new(Trickle(text.as_bytes(), at_a_time));
        let show =
            |piece: Piece| format!("{} {}", piece.line, piece.json.map_or_else(|cause| cause, |json| json.to_string()));
        std::iter::from_fn(|| splitter.next().unwrap()).map(show).collect()
    }

    #[track_caller]
    fn split(text: &str) -> Vec<String> {
        let whole = split_reading(text, READ_BYTES);
        assert_eq!(split_reading(text, 1), whole);
        whole
    }

    #[test]
    fn every_shape_gives_the_same_events() {
        let (a, b) = (r#"{"p": [-1.10e+3, true, "é]"]}"#, r#"{"events": 1}"#);
        for text in [
            format!("{a}\n{b}"),
            format!("{a}\r\n\u{feff}{b}\r\n\r\n"),
            format!("[{a},\n{b}]"),
            format!("{{ \"events\" : [{a},\n{b},]}}\n"),
            format!("[{a}]\n[]{{\"events\":[{b}]}}"),
        ] {
            assert_eq!(split(&text), [format!("1 {a}"), format!("2 {b}")], "{text}");
        }
    }

    #[test]
    fn a_broken_line_takes_no_neighbour_with_it() {
        assert_eq!(
            split("{\"a\":\n{\"b\":1}\n{\"c\":2}\n  {\"d\" 3}\n{\"e\":4}\n{\"f\":"),
            [
                "1 not valid JSON: expected `,` or `}` on line 3",
                r#"2 {"b":1}"#,
                r#"3 {"c":2}"#,
                "4 not valid JSON: expected `:` at column 8",
                r#"5 {"e":4}"#,
                "6 not valid JSON: it is never closed",
            ]
        );
    }

    #[test]
    fn no_part_of_a_broken_event_passes_for_an_event() {
        assert_eq!(
            split("[\n  {\n    \"a\": x,\n    \"b\": [\n      {}\n    ]\n  },\n  {\"c\": 1}\n]"),
            ["2 not valid JSON: expected value on line 3; skipped to the end of line 7", r#"8 {"c": 1}"#]
        );
        assert_eq!(
            split("[{}, {x}, {}]"),
            ["1 {}", "1 not valid JSON: key must be a string; skipped the rest of the line"]
        );
    }

    #[test]
    fn a_list_that_is_cut_short_is_noticed() {
        assert_eq!(split("[{},\n"), ["1 {}", "2 the file ends before its list of events is closed"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_ends_and_splits_alike_however_it_arrives(text in r#"([\[\]{}:, \n"\\x]|"events"|"é"|-1\.5|true){0,30}"#) {
            prop_assert!(split(&text).len() <= text.len() + 1);
        }
    }
}
