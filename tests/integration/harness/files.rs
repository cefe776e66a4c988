//! Listing folders.

use std::fs;
use std::path::{Path, PathBuf};

use super::PROJECT;

/// Every file and folder in a folder, at any depth.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { [files_under(&path), vec![path]].concat() } else { vec![path] }).collect()
}

/// The README and every page of `docs/`, each with its text.
pub fn manual_pages() -> Vec<(PathBuf, String)> {
    let project = Path::new(PROJECT);
    let paths = files_under(&project.join("docs")).into_iter().chain([project.join("README.md")]);
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}
