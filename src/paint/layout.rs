//! Where in a frame each page lies.

use std::collections::BTreeMap;

use super::tiles::{Pool, TileId};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Arrangement {
    /// A page per tile, a band per slot size
    #[default]
    Tiles,
    /// A page per row
    Rows,
}

/// The pages of one pool, in a grid.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Band {
    pub slot_size: u32,
    pub top: usize,
    pub tile_height: usize,
    pub tiles: usize,
}

/// Tile `n` of a band is in column `n % columns` and row `n / columns`, and slot `i` of its
/// page is that tile's pixel `(i % tile_width, i / tile_width)`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    pub width: usize,
    pub height: usize,
    pub columns: usize,
    pub tile_width: usize,
    /// Pixels of background between two tiles.
    pub gap: usize,
    /// By rising slot size.
    pub bands: Vec<Band>,
}

/// Leaves room for a label beside even the thinnest band.
const BAND_GAP: usize = 7;

impl Layout {
    /// Tiles come as near to `width` as they can without passing it; without one, near to 16:9.
    pub fn new(arrangement: Arrangement, pools: &BTreeMap<u32, Pool>, width: Option<usize>) -> Layout {
        let slots = pools.values().map(|pool| pool.slots).max().unwrap_or(1);
        if arrangement == Arrangement::Rows {
            return Layout::grid(pools, 1, slots, 0);
        }
        let tile_width = (slots - 1).isqrt() + 1;
        let tiles = |columns| Layout::grid(pools, columns, tile_width, 1);
        if let Some(width) = width {
            return tiles(((width + 1) / (tile_width + 1)).max(1));
        }
        let most = pools.values().map(|pool| pool.tiles).max().unwrap_or(1);
        let misfit = |layout: &Layout| (layout.width as f64 / layout.height as f64 * 9.0 / 16.0).ln().abs();
        (1..=most).map(tiles).min_by(|a, b| misfit(a).total_cmp(&misfit(b))).expect("a pool has a page")
    }

    fn grid(pools: &BTreeMap<u32, Pool>, columns: usize, tile_width: usize, gap: usize) -> Layout {
        let (mut bands, mut bottom) = (Vec::new(), 0);
        for (&slot_size, pool) in pools {
            let top = if bands.is_empty() { 0 } else { bottom + gap * BAND_GAP };
            let tile_height = pool.slots.div_ceil(tile_width);
            bottom = top + pool.tiles.div_ceil(columns) * (tile_height + gap) - gap;
            bands.push(Band { slot_size, top, tile_height, tiles: pool.tiles });
        }
        Layout { width: columns * (tile_width + gap) - gap, height: bottom.max(1), columns, tile_width, gap, bands }
    }

    /// The top left pixel of a tile, and its height.
    pub fn tile(&self, tile_id: TileId) -> ((usize, usize), usize) {
        let band = &self.bands[self.bands.partition_point(|band| band.slot_size < tile_id.slot_size)];
        let (column, row) = (tile_id.number % self.columns, tile_id.number / self.columns);
        ((column * (self.tile_width + self.gap), band.top + row * (band.tile_height + self.gap)), band.tile_height)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pools(pages: usize) -> BTreeMap<u32, Pool> {
        let pool = |shift: u32| {
            let mut pool = Pool::default();
            (pool.tiles, pool.slots) = ((pages >> shift).max(1), 1638 >> shift);
            (40 << shift, pool)
        };
        (0..5).map(pool).collect()
    }

    #[test]
    fn tiles_lie_inside_the_frame_and_never_overlap() {
        for (arrangement, pages) in [(Arrangement::Tiles, 1), (Arrangement::Tiles, 97), (Arrangement::Rows, 97)] {
            let pools = pools(pages);
            let layout = Layout::new(arrangement, &pools, None);
            let mut taken = vec![vec![false; layout.width]; layout.height];
            for (&slot_size, pool) in &pools {
                for number in 0..pool.tiles {
                    let ((x, y), _) = layout.tile(TileId { slot_size, number });
                    for slot in 0..pool.slots {
                        let pixel = &mut taken[y + slot / layout.tile_width][x + slot % layout.tile_width];
                        assert!(!std::mem::replace(pixel, true));
                    }
                }
            }
        }
    }

    #[test]
    fn tiles_are_near_sixteen_by_nine() {
        for pages in [30, 500, 100_000] {
            let layout = Layout::new(Arrangement::Tiles, &pools(pages), None);
            assert!((1.5..2.1).contains(&(layout.width as f64 / layout.height as f64)), "{layout:?}");
        }
    }
}
