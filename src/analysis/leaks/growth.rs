//! Tells steady growth from the shapes that bounded structures leave. `docs/internals/causes.md` has the reasons.
//!
//! The run is cut into eight windows of equally many allocations. A leak leaves about as many
//! survivors from each. Start-up leaves them in the first windows, and a bounded cache in the last,
//! with its dead in the first.

pub const WINDOWS: usize = 8;
pub type Windows = [f64; WINDOWS];

/// Growth must have begun by this window. It rejects a cache or a queue, whose survivors are all recent.
const LATEST_START: usize = WINDOWS / 2;
/// A window counts as growing with this share of the usual growth. It rejects a table that has filled up,
/// `██████▂_`.
const STEADY: f64 = 0.45;
/// Every window of the growth has over this share of the lowest window in the second half. It rejects a few
/// stray survivors as the beginning of a leak that starts later, `▁▁▁▁████`.
const LEAST_OF_LATE: f64 = 0.1;
/// A window with over this many times the growth of another holds more than a leak. It keeps start-up and
/// the objects still in use out of the pace, `█▂▂▂▂▂▃▇`.
pub const SURGE: f64 = 1.5;
/// Two counts differ only if they are this many standard deviations apart, taking each for a Poisson
/// count. It rejects the chance differences between small counts.
pub const CHANCE_DEVIATIONS: f64 = 2.0;
/// If objects in use swell the last window, its growth is taken to be this share of the window before. It
/// rejects a fading memo whose last window they prop up, `█▅▃▂▁▁▁▂`.
const HIDDEN_LAST_WINDOW: f64 = 0.75;
/// Growth that has slowed is still a leak if the last window has this share of the one two before it. It
/// rejects a memo of a bounded set of keys, which never stops slowing, `█▆▄▃▂▂▁▁`.
const SETTLED: f64 = 0.7;
/// Each window must then also add this share of the least growth that counts. It rejects the thin tail of
/// such a memo, which looks level because its counts are so small.
const SETTLED_PACE: f64 = 0.5;
/// A leak in bursts has, in its poorest quarter, this share of its richest. It rejects start-up followed by
/// a trickle, `█▁_▁_▁_▁`.
const POOREST_QUARTER: f64 = 0.3;
/// Objects "never die" if at least this share of the old ones is alive. It rejects whatever evicts.
const LASTING: f64 = 0.85;
/// The first window falls short if the pace is over this many times its survivors. With [`DROPPED`] it
/// rejects a queue that has only just filled, `▂███████`.
const SHORT_FIRST_WINDOW: f64 = 1.1;
/// Deaths explain the survivors that are missing where growth begins if they are this share of them. It
/// rejects a queue that has dropped its oldest objects, `__▅█████`.
const DROPPED: f64 = 0.5;
/// Old objects thin out if each late window has over this many times the survivors of an early one. It
/// rejects a cache that evicts at random, `▃▃▃▃▄▅▆█`.
const THINNING: f64 = 1.15;
/// Those late windows begin at least this many after the growth does. Nearer ones are level in any cache.
const LEAST_FILLING_WINDOWS: usize = 4;
/// A first window with over this many times the median holds start-up. It rejects counting that as one of
/// the bursts of a leak, `█▁▂▁▁▂▁▁`.
const START_UP_SURGE: f64 = 4.0;
/// New strings get rarer if an early window bore over this many times as many as a late one. It rejects the
/// interned keys of a bounded cache, of which more and more are revived and not allocated.
const RARER: f64 = 1.4;
/// At most one count in this many may lie over a window's growth above a later count. It rejects a
/// sawtooth whose low points happen to rise.
const STRAYS_ONE_IN: usize = 5;

/// A part of the run, with its length in allocations and the amount of something in it.
#[derive(Debug, Clone, Copy)]
pub struct Stretch {
    pub length: f64,
    pub amount: f64,
}

/// How much of something there was when `at` objects had been allocated.
#[derive(Debug, Clone, Copy)]
pub struct Count {
    pub at: f64,
    pub value: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Trend {
    /// The first window of the growth.
    pub start: usize,
    /// The growth in one window, without what start-up or a cache adds to some.
    pub pace: f64,
    /// The growth comes in bursts, so that windows above the pace belong to it.
    pub uneven: bool,
}

/// Lays the stretches end to end, cuts the whole into equal windows, and shares each amount among the
/// windows that its stretch overlaps.
pub fn windows(stretches: impl Iterator<Item = Stretch> + Clone) -> Windows {
    let width = stretches.clone().map(|stretch| stretch.length).sum::<f64>() / WINDOWS as f64;
    let (mut sums, mut from) = ([0.0; WINDOWS], 0.0);
    for Stretch { length, amount } in stretches.filter(|stretch| stretch.length > 0.0) {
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
    value > factor * base + CHANCE_DEVIATIONS * base.sqrt()
}

/// The longest stretch up to the end in which every window grew, by `least` in all.
pub fn steady(growth: &Windows, least: f64) -> Option<Trend> {
    let late = sorted(&growth[LATEST_START..])[0];
    let (start, floor) = (0..=LATEST_START).find_map(|start| {
        let ranked = sorted(&growth[start..]);
        (ranked[0] > LEAST_OF_LATE * late && ranked[0] >= STEADY * ranked[1]).then_some((start, ranked[1]))
    })?;
    let span = &growth[start..];
    let usual: Vec<f64> = span.iter().copied().filter(|&window| !exceeds(window, SURGE, floor)).collect();
    let pace = usual.iter().sum::<f64>() / usual.len() as f64;
    // A memo of a bounded set of keys grows ever more slowly, so its last window is the lowest. But that
    // window also holds the objects that are merely still in use. If those swell it, its growth is estimated
    // from the window before.
    let [.., earlier, before, last] = *growth;
    let last = if exceeds(last, SURGE, before) { HIDDEN_LAST_WINDOW * before } else { last };
    let settled = pace >= SETTLED_PACE * least && last >= SETTLED * earlier;
    let fading = last < STEADY * median(span) && !settled;
    (pace * span.len() as f64 >= least && !fading).then_some(Trend { start, pace, uneven: false })
}

/// Growth that skips some windows, because it comes in bursts or is slight, but shows in every quarter.
fn in_bursts(alive: &Windows, least: f64) -> Option<Trend> {
    let quarters: Vec<f64> = alive.chunks(2).map(|pair| pair.iter().sum()).collect();
    let (ranked, total) = (sorted(&quarters), alive.iter().sum::<f64>());
    let pace = total / WINDOWS as f64;
    let pauses = alive[1..WINDOWS - 1].iter().any(|&window| window < STEADY * pace);
    (pauses && ranked[0] >= POOREST_QUARTER * ranked[3] && total >= least).then_some(Trend {
        start: 0,
        pace,
        uneven: true,
    })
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
        0 => exceeds(pace, SHORT_FIRST_WINDOW, alive[0]) && died[0] >= DROPPED * (pace - alive[0]),
        _ => died[start - 1] + died[start] >= DROPPED * pace,
    };
    // A cache that evicts at random has equally many survivors from each window in which it was filling,
    // and then more from each window than from the one before. Once full it loses old objects exponentially,
    // so the share that is left of an early window tells for how many windows it was `filling`. If all the
    // windows after those have more survivors, it is such a cache; a leak would still be level there.
    let (old, old_dead) = (alive[start + 1], died[start + 1]);
    let filling = (WINDOWS - start) as f64 / (1.0 - (old / (old + old_dead)).ln());
    let reach = (start + (filling.round() as usize + 1).max(LEAST_FILLING_WINDOWS)).min(WINDOWS - 2);
    let thinning = !lasting(&[old], &[old_dead]) && alive[reach..].iter().all(|&later| exceeds(later, THINNING, old));
    if dropped || thinning {
        return None;
    }
    // Without deaths, what comes on top of the pace in the middle of the run is growth too.
    let surges = alive[start + 1..WINDOWS - 2].iter().any(|&window| exceeds(window, SURGE, pace));
    let uneven = surges && lasting(alive, died) && !exceeds(alive[start], START_UP_SURGE, median(&alive[start..]));
    let pace = if uneven { alive[start..].iter().sum::<f64>() / (WINDOWS - start) as f64 } else { pace };
    Some(Trend { pace, uneven, ..trend })
}

/// Whether survivors might be no more than the keys of a bounded cache.
///
/// Ruby interns the string keys of a Hash. If an evicted key is used again before a major collection has
/// freed it, Ruby hands out the old string. So a cache's keys have births from all through the run, as a
/// leak's objects do. Two signs give them away: new strings get rarer as the run goes on, or the steady part
/// is smaller than what the recent windows have on top of it.
pub fn may_be_revived(alive: &Windows, died: &Windows, trend: &Trend) -> bool {
    let (first, born) = (trend.start + 1, |window: usize| alive[window] + died[window]);
    let rarer = exceeds(born(first), RARER, born(WINDOWS - 2));
    let newest: f64 = alive[WINDOWS / 2..].iter().map(|&window| (window - trend.pace).max(0.0)).sum();
    !lasting(&alive[first..], &died[first..]) && (rarer || newest > trend.pace * (WINDOWS - trend.start) as f64)
}

/// Judges by counts in order of time, where the births of objects are unknown or do not tell.
pub fn by_counts(counts: &[Count], least: f64) -> Option<Trend> {
    // Each count is lowered to the least of those after it, so that only growth that stayed is judged.
    let mut floor = counts.to_vec();
    for index in (1..floor.len()).rev() {
        floor[index - 1].value = floor[index - 1].value.min(floor[index].value);
    }
    let step = |pair: &[Count]| Stretch { length: pair[1].at - pair[0].at, amount: pair[1].value - pair[0].value };
    let trend = steady(&windows(floor.windows(2).map(step)), least)?;
    let strays = counts.iter().zip(&floor).filter(|(count, floor)| count.value - floor.value > trend.pace).count();
    (strays * STRAYS_ONE_IN <= counts.len()).then_some(trend)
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
            let placed: Vec<_> =
                counts.iter().enumerate().map(|(at, &count)| Count { at: at as f64, value: count.into() }).collect();
            by_counts(&placed, 20.0).is_some()
        };
        assert!(judge(&[100, 200, 300, 400]));
        assert!(judge(&[100, 230, 290, 420, 480, 630, 700, 790, 900]));
        assert!(!judge(&[100, 200, 300, 400, 400, 400]));
        assert!(!judge(&[100, 900, 200, 800, 300, 700, 400, 950, 500]));
    }

    #[test]
    fn windows_split_a_stretch_by_its_overlap() {
        let stretches = [(3.0, 30.0), (0.0, 9.0), (13.0, 0.0)].map(|(length, amount)| Stretch { length, amount });
        assert_eq!(windows(stretches.into_iter())[..3], [20.0, 10.0, 0.0]);
        assert_eq!(windows(std::iter::empty()), NONE);
    }
}
