//! Every link in the manual, and every mention of one of its pages elsewhere, leads somewhere.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{printed, repository};

/// The lines of a page outside its code blocks.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn anchor_of(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}

fn resolves(link: &str, page: &Path) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    let has_anchor = || prose(&target).lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor);
    target.exists() && (anchor.is_empty() || has_anchor())
}

fn git(args: &[&str]) -> String {
    printed(Command::new("git").args(args).current_dir(repository(".")))
}

#[test]
fn every_link_resolves_and_the_readme_lists_every_page() {
    let (readme, mut broken) = (prose(&repository("README.md")), Vec::new());
    for name in git(&["ls-files", "*.md"]).lines() {
        assert!(!name.starts_with("docs/") || readme.contains(&format!("]({name})")), "the README lacks {name}");
        let (page, text) = (repository(name), prose(&repository(name)));
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        let dead = links.filter(|link| !link.contains("://") && !resolves(link, &page));
        broken.extend(dead.map(|link| format!("{name}: {link}")));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_an_alert_the_chart_or_the_code_names_is_there() {
    let mentions = git(&["grep", "--only-matching", "--extended-regexp", r"docs/[a-z-]+\.md(#[a-z0-9-]+)?"]);
    let is_dead = |mention: &&str| !resolves(mention.split_once(':').unwrap().1, &repository("README.md"));
    assert_eq!(mentions.lines().filter(is_dead).collect::<Vec<_>>(), [""; 0]);
}
