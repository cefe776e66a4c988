//! The manual holds together: its links resolve, its index is whole, and the source names only pages that exist.

use std::fs;
use std::path::Path;

use crate::harness::{PROJECT, files_under, manual_pages};

/// The lines of a page that are outside fenced code.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    let mut in_fence = false;
    page.lines().filter(move |line| {
        in_fence ^= line.starts_with("```");
        !in_fence
    })
}

/// The targets of a page's links and pictures, but for those with a scheme.
fn relative_links(page: &str) -> impl Iterator<Item = &str> {
    let targets = prose(page).flat_map(|line| line.split("](").skip(1)).filter_map(|rest| rest.split(')').next());
    targets.filter(|target| !target.contains("://"))
}

/// The anchors of a page's headings, as GitHub makes them.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    let headings = prose(page).filter_map(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '));
    headings.map(|heading| {
        let dashed = heading.to_lowercase().replace(' ', "-");
        dashed.chars().filter(|&mark| mark.is_alphanumeric() || "-_".contains(mark)).collect()
    })
}

/// Whether `file`, `file#anchor` or `#anchor` exists, as seen from a page.
fn resolves(page: &Path, target: &str) -> bool {
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let path = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    if anchor.is_empty() {
        return path.exists();
    }
    fs::read_to_string(path).is_ok_and(|text| anchors(&text).any(|it| it == anchor))
}

/// The paths of Markdown pages under `docs/` that a text names, with their anchors.
fn named_pages(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|mark: char| !mark.is_ascii_alphanumeric() && !"/.#-_".contains(mark));
    let paths = words.filter_map(|word| Some(word[word.find("docs/")?..].trim_end_matches('.')));
    paths.filter(|path| path.contains(".md"))
}

#[test]
fn every_link_and_anchor_resolves() {
    let pages = manual_pages();
    let links: Vec<_> = pages.iter().flat_map(|(page, text)| relative_links(text).map(move |it| (page, it))).collect();
    assert!(links.len() > 100);
    let broken: Vec<_> = links.iter().filter(|(page, target)| !resolves(page, target)).collect();
    assert!(broken.is_empty(), "these links lead nowhere: {broken:#?}");
}

#[test]
fn the_index_links_to_every_page() {
    let docs = Path::new(PROJECT).join("docs");
    let index = fs::read_to_string(docs.join("README.md")).unwrap();
    let linked: Vec<_> = relative_links(&index).map(|target| docs.join(target)).collect();
    let pages = manual_pages().into_iter().map(|(page, _)| page);
    let missing: Vec<_> = pages.filter(|page| !page.ends_with("README.md") && !linked.contains(page)).collect();
    assert!(missing.is_empty(), "docs/README.md lacks {missing:#?}");
}

#[test]
fn every_page_that_the_source_names_exists() {
    let project = Path::new(PROJECT);
    let folders = ["assets", "bench", "gem", "samples", "scripts", "sig", "src", "tests"];
    let files = folders.iter().flat_map(|folder| files_under(&project.join(folder)));
    let files = files.chain(["Cargo.toml", "Makefile", "build.rs"].map(|name| project.join(name)));
    // Folders, pictures and reels are not text.
    let texts: Vec<_> = files.filter_map(|file| Some((fs::read_to_string(&file).ok()?, file))).collect();
    let named: Vec<_> = texts.iter().flat_map(|(text, file)| named_pages(text).map(move |it| (file, it))).collect();
    assert!(named.len() > 20);
    let missing: Vec<_> = named.iter().filter(|(_, page)| !resolves(&project.join("README.md"), page)).collect();
    assert!(missing.is_empty(), "these pages do not exist: {missing:#?}");
}

#[test]
fn a_wrong_file_or_anchor_is_noticed() {
    let page = "# One\n```ruby\n# a comment [x](code)\n```\n## 2. The `--gc` flag\n[a](b.md#c), [d](https://e)";
    assert_eq!(anchors(page).collect::<Vec<_>>(), ["one", "2-the---gc-flag"]);
    assert_eq!(relative_links(page).collect::<Vec<_>>(), ["b.md#c"]);

    let readme = Path::new(PROJECT).join("README.md");
    assert!(resolves(&readme, "#heapreel") && resolves(&readme, "README.md#heapreel"));
    assert!(!resolves(&readme, "#no-such-heading") && !resolves(&readme, "no-such-page.md"));
}
