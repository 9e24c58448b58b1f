//! What the checks found, and how it is shown.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::{Error, Result, ensure};
use serde::Serialize;

use crate::output::{counted, inert, print, print_json};

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    /// `ok`, `failed` or `skipped`.
    state: &'static str,
    detail: String,
    fix: Option<&'static str>,
}

#[derive(Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    pub fn pass(&mut self, check: &'static str, detail: impl Display) {
        self.add(check, "ok", detail, None);
    }

    pub fn fail(&mut self, check: &'static str, error: Error, fix: &'static str) {
        self.add(check, "failed", format_args!("{error:#}"), Some(fix));
    }

    pub fn skip(&mut self, checks: &[&'static str], why: impl Display) {
        checks.iter().for_each(|check| self.add(check, "skipped", &why, None));
    }

    pub fn note(&mut self, check: &'static str, outcome: Result<impl Display>, fix: &'static str) {
        match outcome {
            Ok(detail) => self.pass(check, detail),
            Err(error) => self.fail(check, error, fix),
        }
    }

    fn add(&mut self, check: &'static str, state: &'static str, detail: impl Display, fix: Option<&'static str>) {
        self.0.push(Finding { check, state, detail: inert(&detail.to_string()), fix });
    }

    /// Prints them, and fails if any check did.
    pub fn report(&self, as_json: bool) -> Result<()> {
        if as_json {
            print_json(&serde_json::to_string(&BTreeMap::from([("data", &self.0)]))?)?;
        } else {
            for Finding { check, state, detail, fix } in &self.0 {
                print(format_args!("{state:8} {check:12} {detail}"))?;
                if let Some(fix) = fix {
                    print(format_args!("{:21} To fix it, {fix}.", ""))?;
                }
            }
        }
        let failed = self.0.iter().filter(|finding| finding.fix.is_some()).count();
        ensure!(failed == 0, "{} failed", counted(failed as u64, "check"));
        Ok(())
    }
}
