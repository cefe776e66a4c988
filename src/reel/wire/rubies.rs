//! The Rubies that the recorder knows. `attach` refuses any other before it touches the process.

#[derive(Debug, Clone, Copy)]
pub struct Ruby {
    /// The major and the minor version.
    pub series: (u32, u32),
    pub page_size: usize,
    /// How many bitmaps of a `struct heap_page` come before that of pinned objects.
    pub pinned: usize,
}

const RUBIES: [Ruby; 5] = [
    Ruby { series: (3, 1), page_size: 16 << 10, pinned: 4 },
    Ruby { series: (3, 2), page_size: 64 << 10, pinned: 4 },
    Ruby { series: (3, 3), page_size: 64 << 10, pinned: 5 },
    Ruby { series: (3, 4), page_size: 64 << 10, pinned: 5 },
    Ruby { series: (4, 0), page_size: 64 << 10, pinned: 5 },
];

impl Ruby {
    /// For a version such as `3.4.8`.
    pub fn of(version: &str) -> Result<Ruby, String> {
        let found = RUBIES.into_iter().find(|ruby| version.starts_with(&(ruby.name() + ".")));
        found.ok_or_else(|| format!("Ruby {version} is not one of those that this heapreel knows ({})", Ruby::known()))
    }

    /// Such as `3.4, 4.0`. `build.rs` gives it to `native.rb`, for a Ruby that cannot load the recorder.
    pub fn known() -> String {
        RUBIES.map(Ruby::name).join(", ")
    }

    fn name(self) -> String {
        format!("{}.{}", self.series.0, self.series.1)
    }
}
