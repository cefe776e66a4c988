//! Which of the graphs that were taken while the program ran a reel keeps.

use std::path::PathBuf;

/// The newest and six more: enough to tell a leak from a cache, and few enough to read.
const MOST_GRAPHS: usize = 7;

pub struct Kept {
    pub path: PathBuf,
    pub file_bytes: u64,
    /// Of the objects in it.
    pub heap_bytes: u64,
    /// Since the reel began.
    pub allocated: u64,
}

/// Which to delete while there are too many, or their files take more than `room`. They are given oldest first.
/// The newest stays, the largest goes last, and the rest are left spread evenly over the allocations.
pub fn surplus(graphs: &[Kept], room: u64) -> Option<usize> {
    if graphs.len() <= MOST_GRAPHS && graphs.iter().map(|graph| graph.file_bytes).sum::<u64>() <= room {
        return None;
    }
    let largest = (0..graphs.len()).max_by_key(|&index| graphs[index].heap_bytes)?;
    let gap_left =
        |index: usize| graphs[index + 1].allocated.saturating_sub(graphs[..index].last().map_or(0, |it| it.allocated));
    (0..graphs.len() - 1).min_by_key(|&index| (index == largest, gap_left(index)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thinned(room: u64) -> Vec<u64> {
        let mut graphs = Vec::new();
        for allocated in (0..40).map(|step| (100.0 * 1.25f64.powi(step)) as u64) {
            let heap_bytes = if allocated == 125 { 9 } else { 1 };
            graphs.push(Kept { path: PathBuf::new(), file_bytes: 10, heap_bytes, allocated });
            while let Some(index) = surplus(&graphs, room) {
                graphs.remove(index);
            }
        }
        graphs.iter().map(|graph| graph.allocated).collect()
    }

    #[test]
    fn the_newest_and_the_largest_stay_and_the_rest_are_spread() {
        let (kept, newest) = (thinned(u64::MAX), 601_853);
        assert_eq!((kept.len(), kept[0], kept[6]), (MOST_GRAPHS, 125, newest));
        assert!(kept.windows(2).all(|pair| pair[1] - pair[0] < newest / 3), "{kept:?}");
        assert_eq!([thinned(20), thinned(10)], [vec![125, newest], vec![newest]]);
    }
}
