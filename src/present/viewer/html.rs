//! The page around the data.

use std::io::{self, Write};

use base64::Engine;
use flate2::Compression;
use flate2::write::ZlibEncoder;

macro_rules! assets {
    ($($name:literal),*) => { [$(include_str!(concat!("../../../assets/viewer/", $name))),*] };
}

const PAGE: [&str; 2] = assets!["page.html", "style.css"];
/// Each after those that it imports.
const SCRIPTS: [&str; 21] = assets![
    "dom.js",
    "blobs.js",
    "memory.js",
    "reel.js",
    "state.js",
    "light.js",
    "raster.js",
    "gestures.js",
    "overflow.js",
    "pane.js",
    "tooltip.js",
    "ledger.js",
    "timeline.js",
    "holders.js",
    "flame.js",
    "trees.js",
    "summary.js",
    "verdict.js",
    "controls.js",
    "address.js",
    "main.js"
];

/// Named bytes as an element of the page. They are compressed and in base64, so nothing in them is markup.
pub struct Blob(String);

impl Blob {
    pub fn new(name: &str, bytes: &[u8]) -> Blob {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
        let packed = encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("a Vec takes every write");
        let text = base64::engine::general_purpose::STANDARD.encode(packed);
        Blob(format!("<script type=\"text/plain\" id=\"data/{name}\">{text}</script>\n"))
    }

    pub fn bytes(&self) -> u64 {
        self.0.len() as u64
    }
}

/// What comes before the data, and what after. The script's modules become one by losing their imports.
fn shell() -> (String, String) {
    let [page, style] = PAGE;
    let (before, after) = page.split_once("<!-- data -->\n").expect("the page has a place for the data");
    let lines = SCRIPTS.iter().flat_map(|script| script.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
    (before.replace("/* style */", style), after.replace("/* script */", &script))
}

/// The size of a page without data.
pub fn shell_bytes() -> u64 {
    let (before, after) = shell();
    (before.len() + after.len()) as u64
}

/// Gives the number of bytes written.
pub fn write<'a>(out: &mut impl Write, blobs: impl Iterator<Item = &'a Blob>) -> io::Result<u64> {
    let (before, after) = shell();
    let mut bytes = (before.len() + after.len()) as u64;
    out.write_all(before.as_bytes())?;
    for blob in blobs {
        out.write_all(blob.0.as_bytes())?;
        bytes += blob.bytes();
    }
    out.write_all(after.as_bytes())?;
    Ok(bytes)
}
