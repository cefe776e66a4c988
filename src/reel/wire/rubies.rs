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
        let name = |ruby: &Ruby| format!("{}.{}", ruby.series.0, ruby.series.1);
        RUBIES.into_iter().find(|ruby| version.starts_with(&(name(ruby) + "."))).ok_or_else(|| {
            let known = RUBIES.each_ref().map(name).join(", ");
            format!("Ruby {version} is not one of those that this heapreel knows ({known})")
        })
    }
}
