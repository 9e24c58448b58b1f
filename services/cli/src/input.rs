//! Text from a flag, a file or standard input.

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

/// UTF-8, or the UTF-16 that a byte-order mark announces.
pub fn decoded(source: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// The text itself, or what `@FILE` or `@-` holds.
pub fn text_or_file(given: &str) -> Result<String> {
    let Some(path) = given.strip_prefix('@') else { return Ok(given.to_owned()) };
    let text = File::open(if path == "-" { "/dev/stdin" } else { path }).map(decoded);
    text.and_then(io::read_to_string).with_context(|| format!("cannot read {path}"))
}

/// JSON or `@FILE`, with its bytes kept.
pub fn json_argument<T: DeserializeOwned>(given: &str) -> Result<T> {
    serde_json::from_str(&text_or_file(given)?).context("not valid JSON")
}
