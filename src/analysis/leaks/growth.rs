//! Tells steady growth from the shapes that bounded structures leave. `docs/leaks.md` has the reasons.
//!
//! The run is cut into eight windows of equally many allocations. A leak leaves about as many
//! survivors from each. Start-up leaves them in the first windows, and a bounded cache in the last,
//! with its dead in the first.

pub const WINDOWS: usize = 8;
pub type Windows = [f64; WINDOWS];

/// Growth must have begun by this window.
const LATEST_START: usize = WINDOWS / 2;
/// A window counts as growing with this share of the usual growth.
const STEADY: f64 = 0.45;
/// Objects "never die" if at least this share of the old ones is alive.
const LASTING: f64 = 0.85;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Trend {
    /// The first window of the growth.
    pub start: usize,
    /// The growth in one window, without what start-up or a cache adds to some.
    pub pace: f64,
    /// The growth comes in bursts, so that windows above the pace belong to it.
    pub uneven: bool,
}

/// Spreads amounts, each over its length on a clock, into the windows of that clock.
pub fn windows(stretches: impl Iterator<Item = (f64, f64)> + Clone) -> Windows {
    let width = stretches.clone().map(|(length, _)| length).sum::<f64>() / WINDOWS as f64;
    let (mut sums, mut from) = ([0.0; WINDOWS], 0.0);
    for (length, amount) in stretches.filter(|&(length, _)| length > 0.0) {
        for (window, sum) in sums.iter_mut().enumerate() {
            let overlap = (from + length).min(width * (window + 1) as f64) - f64::max(from, width * window as f64);
            *sum += amount * overlap.max(0.0) / length;
        }
        from += length;
    }
    sums
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// The lower median of at least one value.
pub fn median(values: &[f64]) -> f64 {
    sorted(values)[(values.len() - 1) / 2]
}

/// Whether `value` is over `factor` times `base` by more than chance would make it.
fn exceeds(value: f64, factor: f64, base: f64) -> bool {
    value > factor * base + 2.0 * base.sqrt()
}

/// The longest stretch up to the end in which every window grew, by `least` in all.
pub fn steady(growth: &Windows, least: f64) -> Option<Trend> {
    let late = sorted(&growth[LATEST_START..])[0];
    let (start, floor) = (0..=LATEST_START).find_map(|start| {
        let ranked = sorted(&growth[start..]);
        (ranked[0] > 0.1 * late && ranked[0] >= STEADY * ranked[1]).then_some((start, ranked[1]))
    })?;
    let span = &growth[start..];
    let usual: Vec<f64> = span.iter().copied().filter(|&window| !exceeds(window, 1.5, floor)).collect();
    let pace = usual.iter().sum::<f64>() / usual.len() as f64;
    // What fills a bounded key space slows down all along, and never settles on a pace.
    // Objects still in use can hide that in the last window, and then the one before must tell.
    let [.., earlier, before, last] = *growth;
    let last = if exceeds(last, 1.5, before) { 0.75 * before } else { last };
    let settled = pace >= least / 2.0 && last >= 0.7 * earlier;
    let fading = last < STEADY * median(span) && !settled;
    (pace * span.len() as f64 >= least && !fading).then_some(Trend { start, pace, uneven: false })
}

/// Growth that misses some windows, since it comes in bursts or is slight, but no quarter of the run.
fn in_bursts(alive: &Windows, least: f64) -> Option<Trend> {
    let quarters: Vec<f64> = alive.chunks(2).map(|pair| pair.iter().sum()).collect();
    let (ranked, total) = (sorted(&quarters), alive.iter().sum::<f64>());
    let pace = total / WINDOWS as f64;
    let pauses = alive[1..WINDOWS - 1].iter().any(|&window| window < STEADY * pace);
    (pauses && ranked[0] >= 0.3 * ranked[3] && total >= least).then_some(Trend { start: 0, pace, uneven: true })
}

/// Whether so few of a class's old objects have died that its survivors tell how its count grew.
pub fn lasting(alive: &[f64], died: &[f64]) -> bool {
    let (alive, died) = (alive.iter().sum::<f64>(), died.iter().sum::<f64>());
    alive >= LASTING * (alive + died)
}

/// Judges a class by when its survivors were born, and when those that died old were.
pub fn by_births(alive: &Windows, died: &Windows, least: f64) -> Option<Trend> {
    let bursts = || in_bursts(alive, least).filter(|_| lasting(alive, died));
    let Some(trend @ Trend { start, pace, .. }) = steady(alive, least) else { return bursts() };

    // A queue that has filled up drops its oldest objects first.
    let dropped = match start {
        0 => exceeds(pace, 1.1, alive[0]) && died[0] >= 0.5 * (pace - alive[0]),
        _ => died[start - 1] + died[start] >= 0.5 * pace,
    };
    // A full cache that evicts at random has the more left from a window the later that is. Only the
    // windows in which it filled are level, and the share of them that is left tells how many those
    // are. A leak beside dying objects is level for longer.
    let (old, old_dead) = (alive[start + 1], died[start + 1]);
    let filling = (WINDOWS - start) as f64 / (1.0 - (old / (old + old_dead)).ln());
    let reach = (start + (filling.round() as usize + 1).max(4)).min(WINDOWS - 2);
    let thinning = !lasting(&[old], &[old_dead]) && alive[reach..].iter().all(|&later| exceeds(later, 1.15, old));
    if dropped || thinning {
        return None;
    }
    // Without deaths, what comes on top of the pace in the middle of the run is growth too.
    let surges = alive[start + 1..WINDOWS - 2].iter().any(|&window| exceeds(window, 1.5, pace));
    let uneven = surges && lasting(alive, died) && !exceeds(alive[start], 4.0, median(&alive[start..]));
    let pace = if uneven { alive[start..].iter().sum::<f64>() / (WINDOWS - start) as f64 } else { pace };
    Some(Trend { pace, uneven, ..trend })
}

/// Whether survivors might be no more than the keys of a bounded cache. Ruby interns such strings, and
/// revives a dead one for an equal key until a major collection has freed it, so they have births from
/// all through the run. But then either new ones get rarer, or they are fewer than the cache's newest.
pub fn may_be_revived(alive: &Windows, died: &Windows, trend: &Trend) -> bool {
    let (first, born) = (trend.start + 1, |window: usize| alive[window] + died[window]);
    let rarer = exceeds(born(first), 1.4, born(WINDOWS - 2));
    let newest: f64 = alive[WINDOWS / 2..].iter().map(|&window| (window - trend.pace).max(0.0)).sum();
    !lasting(&alive[first..], &died[first..]) && (rarer || newest > trend.pace * (WINDOWS - trend.start) as f64)
}

/// Judges a class by its counts, each with its place on the clock.
pub fn by_counts(counts: &[(f64, f64)], least: f64) -> Option<Trend> {
    // What lasts of a count is the least that it ever is afterwards.
    let mut floor = counts.to_vec();
    for index in (1..floor.len()).rev() {
        floor[index - 1].1 = floor[index - 1].1.min(floor[index].1);
    }
    let trend = steady(&windows(floor.windows(2).map(|pair| (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1))), least)?;
    let strays = counts.iter().zip(&floor).filter(|(count, floor)| count.1 - floor.1 > trend.pace).count();
    (strays * 5 <= counts.len()).then_some(trend)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: Windows = [0.0; WINDOWS];

    fn leaks(alive: [u32; WINDOWS], died: [u32; WINDOWS]) -> bool {
        by_births(&alive.map(f64::from), &died.map(f64::from), 20.0).is_some()
    }

    #[test]
    fn a_level_floor_of_survivors_is_a_leak() {
        assert!(leaks([40; 8], [0; 8]));
        assert!(leaks([3, 2, 4, 3, 2, 3, 4, 3], [0; 8]));
        assert!(leaks([0, 0, 0, 20, 40, 40, 40, 40], [0; 8]), "from the middle on");
        assert!(leaks([100, 0, 100, 0, 100, 100, 0, 100], [0; 8]), "in bursts");
        assert!(leaks([30, 70, 100, 40, 60, 100, 0, 100], [0; 8]), "in bursts that straddle windows");
        assert!(leaks([10, 30, 50, 70, 90, 110, 130, 150], [0; 8]), "ever faster");
        assert!(
            leaks([9000, 40, 40, 40, 40, 40, 300, 900], [2000, 860, 860, 860, 860, 860, 600, 0]),
            "between start-up and a cache"
        );
    }

    #[test]
    fn bounded_shapes_are_not() {
        assert!(!leaks([9000, 300, 0, 0, 2, 0, 0, 30], [0; 8]), "start-up");
        assert!(!leaks([500, 500, 500, 500, 500, 500, 200, 0], [0; 8]), "a table that fills late");
        assert!(!leaks([800, 550, 380, 260, 180, 120, 85, 60], [0; 8]), "a memo of random keys");
        assert!(!leaks([393, 239, 145, 88, 53, 32, 20, 12], [0; 8]), "a memo that is nearly full");
        assert!(!leaks([393, 239, 145, 88, 53, 32, 20, 52], [0; 8]), "the same, with objects in use");
        assert!(!leaks([0, 300, 500, 500, 500, 500, 500, 500], [500, 200, 0, 0, 0, 0, 0, 0]), "a queue");
        assert!(!leaks([300, 500, 500, 500, 500, 500, 500, 500], [200, 0, 0, 0, 0, 0, 0, 0]), "a queue just full");
        assert!(
            !leaks([370, 370, 370, 370, 420, 530, 690, 880], [630, 630, 630, 630, 580, 470, 310, 120]),
            "eviction at random"
        );
    }

    #[test]
    fn counts_must_rise_and_stay_up() {
        let judge = |counts: &[u32]| {
            let placed: Vec<_> = counts.iter().enumerate().map(|(at, &count)| (at as f64, count.into())).collect();
            by_counts(&placed, 20.0).is_some()
        };
        assert!(judge(&[100, 200, 300, 400]));
        assert!(judge(&[100, 230, 290, 420, 480, 630, 700, 790, 900]));
        assert!(!judge(&[100, 200, 300, 400, 400, 400]));
        assert!(!judge(&[100, 900, 200, 800, 300, 700, 400, 950, 500]));
    }

    #[test]
    fn windows_split_a_stretch_by_its_overlap() {
        assert_eq!(windows([(3.0, 30.0), (0.0, 9.0), (13.0, 0.0)].into_iter())[..3], [20.0, 10.0, 0.0]);
        assert_eq!(windows(std::iter::empty()), NONE);
    }
}
