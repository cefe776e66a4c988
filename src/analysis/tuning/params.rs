//! The collector's parameters, as one series of Ruby reads them from the environment.

use std::cell::RefCell;

use crate::reel::wire::gc_variables::{GcVariable, POOLS};

/// The Rubies whose collectors the model knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Series {
    Ruby31,
    Ruby32,
    Ruby33,
    Ruby34,
    Ruby40,
}

impl Series {
    pub fn of(series: (u32, u32)) -> Option<Series> {
        match series {
            (3, 1) => Some(Series::Ruby31),
            (3, 2) => Some(Series::Ruby32),
            (3, 3) => Some(Series::Ruby33),
            (3, 4) => Some(Series::Ruby34),
            (4, 0) => Some(Series::Ruby40),
            _ => None,
        }
    }

    pub fn pools(self) -> usize {
        if self == Series::Ruby31 { 1 } else { POOLS }
    }

    /// The variable that gives a pool its first size.
    pub fn init_variable(self, pool: usize) -> GcVariable {
        if self <= Series::Ruby32 { GcVariable::InitSlots } else { GcVariable::PoolInitSlots(pool) }
    }
}

/// A variable and its value, as the environment has it.
pub type Setting = (GcVariable, String);

/// A limit that rises while it is what starts collections, and otherwise sinks back.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Limit {
    pub least: f64,
    pub most: f64,
    pub growth: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    pub series: Series,
    pub init_slots: [f64; POOLS],
    pub free_slots: f64,
    pub growth_factor: f64,
    pub growth_max_slots: f64,
    pub min_free_ratio: f64,
    pub goal_free_ratio: f64,
    pub max_free_ratio: f64,
    pub old_object_factor: f64,
    pub malloc: Limit,
    pub old_malloc: Limit,
    /// The variables whose values were taken.
    pub taken: Vec<GcVariable>,
}

const MIB: f64 = (1 << 20) as f64;

impl Params {
    /// Of two settings of one variable the later counts. What Ruby would ignore leaves its default.
    pub fn new<'a>(series: Series, settings: impl DoubleEndedIterator<Item = &'a Setting> + Clone) -> Params {
        use GcVariable::*;
        let text = |variable| settings.clone().rfind(|setting| setting.0 == variable).map(|setting| setting.1.as_str());
        let taken = RefCell::new(Vec::new());
        let take = |variable, value: Option<f64>| value.inspect(|_| taken.borrow_mut().push(variable));
        let size = |variable, default| take(variable, text(variable).and_then(parse_size)).unwrap_or(default);
        let number = |variable, default, is_valid: &dyn Fn(f64) -> bool| {
            let value = text(variable).and_then(|it| it.trim_start().parse().ok());
            take(variable, value.filter(|&it| is_valid(it))).unwrap_or(default)
        };
        let factor = |variable, default| number(variable, default, &|it| it > 1.0);
        let min_free_ratio = number(MinFreeRatio, 0.2, &|it| 0.0 < it && it <= 1.0);
        let max_free_ratio = number(MaxFreeRatio, 0.65, &|it| min_free_ratio < it && it <= 1.0);
        Params {
            series,
            init_slots: std::array::from_fn(|pool| size(series.init_variable(pool), 10_000.0)),
            free_slots: size(FreeSlots, 4096.0),
            growth_factor: factor(GrowthFactor, 1.8),
            growth_max_slots: size(GrowthMaxSlots, f64::INFINITY),
            min_free_ratio,
            goal_free_ratio: number(GoalFreeRatio, 0.4, &|it| it == 0.0 || min_free_ratio < it && it <= max_free_ratio),
            max_free_ratio,
            old_object_factor: number(OldObjectFactor, 2.0, &|it| it >= 0.0),
            malloc: Limit {
                least: size(MallocLimit, 16.0 * MIB),
                most: size(MallocLimitMax, 32.0 * MIB),
                growth: factor(MallocGrowthFactor, 1.4),
            },
            old_malloc: Limit {
                least: size(OldMallocLimit, 16.0 * MIB),
                most: size(OldMallocLimitMax, 128.0 * MIB),
                growth: factor(OldMallocGrowthFactor, 1.2),
            },
            taken: taken.take(),
        }
    }
}

/// A positive whole number as C writes it, and then at most one of the letters k, m and g.
fn parse_size(text: &str) -> Option<f64> {
    let text = text.trim().trim_start_matches('+').to_ascii_lowercase();
    let unit = ['k', 'm', 'g'].iter().position(|&letter| text.ends_with(letter));
    let digits = &text[..text.len() - usize::from(unit.is_some())];
    let number = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    number.ok().filter(|&it| it > 0).map(|it| it as f64 * unit.map_or(1.0, |power| 1024f64.powi(power as i32 + 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_ruby_reads_them() {
        let sizes = ["64M", "2k ", "010", "0x10", "64000000"].map(parse_size);
        assert_eq!(sizes, [64.0 * MIB, 2048.0, 8.0, 16.0, 64e6].map(Some));
        assert_eq!(["64MB", "1e6", "100_000", "0", "-5", "", "m"].map(parse_size), [None; 7]);
    }

    #[test]
    fn a_setting_is_ignored_by_its_ruby_or_for_its_value() {
        let reads = |series, variable, value: &str| {
            Params::new(series, [(variable, value.into())].iter()).taken.contains(&variable)
        };
        assert!(reads(Series::Ruby32, GcVariable::InitSlots, "10000"));
        assert!(!reads(Series::Ruby33, GcVariable::InitSlots, "500000"));
        assert!(!reads(Series::Ruby31, GcVariable::PoolInitSlots(0), "500000"));
        assert!(reads(Series::Ruby40, GcVariable::MallocLimit, "16M"));
        assert!(!reads(Series::Ruby40, GcVariable::MallocLimit, "64MB"));
        assert!(!reads(Series::Ruby40, GcVariable::GoalFreeRatio, "0.8"));
        assert!(reads(Series::Ruby40, GcVariable::GoalFreeRatio, "0.65"));
    }
}
