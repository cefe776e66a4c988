//! The rules, on made-up histories whose truth is known. Each shape is drawn with many seeds.

use std::collections::VecDeque;

use super::counts::{self, Counts};
use super::history::{History, Look};
use super::swelling;
use super::timeline::{Clock, Period, Scale};
use crate::analysis::leaks::growth::Count;

const SEEDS: u64 = 200;
const PERIODS: usize = 128;

struct Random(u64);

impl Random {
    fn between(&mut self, least: f64, most: f64) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (0..2).fold(self.0, |word, _| (word ^ word >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9));
        least + (most - least) * (mixed >> 11) as f64 / (1u64 << 53) as f64
    }

    /// So many moments of a stretch, in order. A run lasts from 0 to 1.
    fn times(&mut self, count: f64, from: f64, to: f64) -> Vec<f64> {
        let mut times: Vec<f64> = (0..count as usize).map(|_| self.between(from, to)).collect();
        times.sort_by(f64::total_cmp);
        times
    }

    /// When the recorder's graphs are, but for the last.
    fn graphs(&mut self) -> Vec<f64> {
        let last = self.between(0.8, 0.99);
        (0..7).rev().map(|back| last * 0.8f64.powi(back)).collect()
    }
}

/// When each object was born, and when it was dropped.
type Lives = Vec<(f64, f64)>;

fn kept(births: Vec<f64>) -> Lives {
    births.into_iter().map(|born| (born, f64::INFINITY)).collect()
}

fn lasting(births: Vec<f64>, mut life: impl FnMut(f64) -> f64) -> Lives {
    births.into_iter().map(|born| (born, born + life(born))).collect()
}

fn count(lives: &Lives, is_counted: impl Fn(f64, f64) -> bool) -> Counts {
    let mut counts = Counts::default();
    let counted = lives.iter().filter(|&&(born, dropped)| is_counted(born, dropped));
    counted.for_each(|(born, _)| counts.add((born * PERIODS as f64).min(PERIODS as f64 - 1.0) as Period, 1));
    counts
}

/// Whether it is certain, if it grows.
fn judge(lives: &Lives, graphs: &[f64]) -> Option<bool> {
    let clock = &Clock::new(vec![1.0 / PERIODS as f64; PERIODS], &[false; PERIODS], Scale::Allocations);
    let at = |time: f64| count(lives, |born, dropped| born <= time && dropped > time);
    let (then, died): (Vec<Counts>, _) =
        (graphs.iter().map(|&time| at(time)).collect(), count(lives, |_, it| it <= 1.0));
    let earlier = graphs.iter().zip(&then).map(|(&at, members)| Look { at, members }).collect();
    let died = if graphs.is_empty() { &died } else { &counts::NONE };
    History { clock, members: &at(1.0), earlier, died }.judge().growth().map(|growth| growth.certain)
}

type Shape = (&'static str, fn(&mut Random) -> Lives);

/// At most one draw of a shape in fifty may be judged otherwise than `expected`.
#[track_caller]
fn assert_judged(shapes: &[Shape], with_graphs: bool, expected: Option<bool>) {
    let wrong = |&(name, shape): &Shape| {
        let is_wrong = |&seed: &u64| {
            let random = &mut Random(seed);
            judge(&shape(random), &if with_graphs { random.graphs() } else { Vec::new() }) != expected
        };
        Some((name, (0..SEEDS).filter(is_wrong).count() as u64)).filter(|&(_, wrong)| wrong * 50 > SEEDS)
    };
    assert_eq!(shapes.iter().filter_map(wrong).collect::<Vec<_>>(), []);
}

fn bursts(random: &mut Random, count: usize) -> Lives {
    let burst = |number| {
        let start = (number as f64 + random.between(0.3, 0.7)) / count as f64;
        kept(random.times(100.0, start, start + 0.003))
    };
    (0..count).flat_map(burst).collect()
}

/// The first use of each of 1,000 keys, each of which is used `uses` times on average.
fn memo(random: &mut Random, uses: f64) -> Lives {
    kept((0..1000).map(|_| -random.between(0.0, 1.0).ln() / uses).filter(|&time| time < 1.0).collect())
}

/// A cache that takes this share of the run to fill. `victim` chooses by the place, from 0 for the oldest to 1.
fn cache(random: &mut Random, filling: f64, victim: fn(&mut Random) -> f64) -> Lives {
    let (mut lives, mut inside) = (kept(random.times(3000.0, 0.0, 1.0)), VecDeque::new());
    for index in 0..lives.len() {
        inside.push_back(index);
        if inside.len() as f64 > filling * 3000.0 {
            lives[inside.remove((victim(random) * (inside.len() - 1) as f64) as usize).unwrap()].1 = lives[index].0;
        }
    }
    lives
}

const LEAKS: [Shape; 7] = [
    ("steady", |it| kept(it.times(2000.0, 0.0, 1.0))),
    ("sparse", |it| kept(it.times(40.0, 0.0, 1.0))),
    ("in bursts", |it| {
        let count = it.between(6.0, 20.0);
        bursts(it, count as usize)
    }),
    ("ever faster", |it| kept(it.times(2000.0, 0.0, 1.0).into_iter().map(f64::sqrt).collect())),
    ("each request allocates more", |it| {
        kept(it.times(5000.0, 0.0, 1.0).into_iter().map(|time| time * time).collect())
    }),
    ("from before the middle", |it| late(it, 0.1, 0.45)),
    ("after a table", |it| kept([it.times(9000.0, 0.0, 0.05), it.times(800.0, 0.0, 1.0)].concat())),
];

const BOUNDED: [Shape; 8] = [
    ("a table", |it| {
        let end = it.between(0.05, 0.85);
        kept(it.times(2000.0, 0.0, end))
    }),
    ("a table, and the work in hand", |it| kept([it.times(2000.0, 0.0, 0.7), it.times(5.0, 0.995, 1.0)].concat())),
    ("a few tables", |it| bursts(it, 3)),
    ("the work in hand", |it| kept(it.times(500.0, 0.97, 1.0))),
    ("a memo", |it| {
        let uses = it.between(2.5, 12.0);
        memo(it, uses)
    }),
    ("a queue", |it| {
        let filling = it.between(0.02, 0.9);
        cache(it, filling, |_| 0.0)
    }),
    ("eviction at random", |it| {
        let filling = it.between(0.02, 0.5);
        cache(it, filling, |it| it.between(0.0, 1.0))
    }),
    ("batches", |it| {
        let length = it.between(0.03, 0.6);
        lasting(it.times(3000.0, 0.0, 1.0), |born| length - born % length)
    }),
];

fn late(random: &mut Random, earliest: f64, latest: f64) -> Lives {
    let start = random.between(earliest, latest);
    kept(random.times(2000.0, start, 1.0))
}

#[test]
fn what_is_kept_all_through_the_run_is_a_leak() {
    assert_judged(&LEAKS, true, Some(true));
    assert_judged(&LEAKS, false, Some(true));
}

#[test]
fn what_is_bounded_is_none() {
    assert_judged(&BOUNDED, true, None);
    assert_judged(&BOUNDED, false, None);
}

#[test]
fn what_may_be_a_filling_cache_is_not_certain() {
    let shapes: [Shape; 2] = [("late", |it| late(it, 0.55, 0.92)), ("four bursts", |it| bursts(it, 4))];
    assert_judged(&shapes, true, Some(false));
    assert_judged(&shapes, false, Some(false));
}

#[test]
fn graphs_tell_a_leak_from_a_cache_where_both_lose_objects() {
    let leaks: [Shape; 3] = [
        ("a backlog", |it| {
            let slowness = it.between(0.1, 2.0);
            lasting(it.times(20_000.0, 0.0, 1.0), |born| born * slowness)
        }),
        ("some are never removed", |it| {
            let life = it.between(0.001, 0.04);
            [kept(it.times(1000.0, 0.0, 1.0)), lasting(it.times(9000.0, 0.0, 1.0), |_| life)].concat()
        }),
        ("beside a queue", |it| [kept(it.times(1000.0, 0.0, 1.0)), cache(it, 0.1, |_| 0.0)].concat()),
    ];
    assert_judged(&leaks, true, Some(true));
    let bounded: [Shape; 4] = [
        ("expiry", |it| {
            let longest = it.between(0.05, 0.6);
            lasting(it.times(5000.0, 0.0, 1.0), |_| it.between(0.0, longest))
        }),
        ("hot and cold keys", |it| [memo(it, 8.0), cache(it, 0.2, |_| 0.0)].concat()),
        ("the newest are evicted", |it| cache(it, 0.4, |it| it.between(0.7, 1.0))),
        ("eviction at random, from late on", |it| {
            let filling = it.between(0.5, 0.85);
            cache(it, filling, |it| it.between(0.0, 1.0))
        }),
    ];
    assert_judged(&bounded, true, None);
}

#[test]
fn a_buffer_swells_only_if_its_contents_keep_growing() {
    let swells = |seed: u64, contents: &dyn Fn(f64) -> f64| {
        let random = &mut Random(seed);
        let first = random.between(16.0, 32.0);
        let size = |at: f64| Count { at, value: first * (contents(at).max(first) / first).log2().ceil().exp2() };
        swelling::judge(&random.graphs().into_iter().chain([1.0]).map(size).collect::<Vec<_>>(), 2.1)
    };
    let share = |contents: &dyn Fn(f64) -> f64| {
        (0..SEEDS).filter(|&seed| swells(seed, contents).is_some_and(|it| it.certain)).count() as f64 / SEEDS as f64
    };
    assert!(share(&|time| 1e7 * time) > 0.98);
    assert_eq!(share(&|time| 1e7 * time.min(0.3)), 0.0, "a table that is full");
    assert_eq!(share(&|time| if time < 0.6 { 100.0 } else { 1e7 }), 0.0, "one large thing");
    assert!(share(&|time| 1e7 * (time % 0.23)) < 0.02, "filled and flushed");
}
