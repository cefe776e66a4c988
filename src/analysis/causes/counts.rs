//! Things counted by period.

use super::timeline::{Period, UNDATED};

#[derive(Debug, Clone, Default)]
pub struct Counts {
    /// Those of no period.
    pub older: u64,
    /// In order, and without the periods that have none: most groups of objects have few.
    by_period: Vec<(Period, u32)>,
}

pub static NONE: Counts = Counts { older: 0, by_period: Vec::new() };

impl Counts {
    #[inline]
    pub fn add(&mut self, period: Period, count: u32) {
        if period >= UNDATED {
            return self.older += u64::from(count);
        }
        let at = match self.by_period.last() {
            Some(&(last, _)) if last == period => Ok(self.by_period.len() - 1),
            _ => self.by_period.binary_search_by_key(&period, |&(period, _)| period),
        };
        match at {
            Ok(at) => self.by_period[at].1 = self.by_period[at].1.saturating_add(count),
            Err(at) => self.by_period.insert(at, (period, count)),
        }
    }

    pub fn add_all(&mut self, other: &Counts) {
        self.older += other.older;
        other.by_period.iter().for_each(|&(period, count)| self.add(period, count));
    }

    pub fn get(&self, period: Period) -> f64 {
        let at = self.by_period.binary_search_by_key(&period, |&(period, _)| period);
        at.map_or(0.0, |at| self.by_period[at].1.into())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Period, f64)> + Clone {
        self.by_period.iter().map(|&(period, count)| (period, count.into()))
    }

    /// Of the periods that `wanted` accepts.
    pub fn sum(&self, wanted: impl Fn(Period) -> bool) -> f64 {
        self.iter().filter(|&(period, _)| wanted(period)).map(|(_, count)| count).sum()
    }

    pub fn total(&self) -> f64 {
        self.older as f64 + self.sum(|_| true)
    }
}
