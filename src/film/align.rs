//! Keeps two runs in step by the share of its objects that each has allocated.

use crate::replay::Moment;

/// From 0 at the first event to 1 at the last. Dumps do not count allocations, so they go by number.
pub fn share(moments: &[Moment], event: usize) -> f64 {
    let since_first = |event: usize| moments[event].allocated.saturating_sub(moments[0].allocated);
    match since_first(moments.len() - 1) {
        0 => event as f64 / (moments.len() - 1).max(1) as f64,
        all => since_first(event) as f64 / all as f64,
    }
}

/// For each of the `leading` events, the one among the `candidates` of the other reel to show beside
/// it: the nearest in share that does not go back, and of several as near, one of the same kind.
pub fn align(leader: &[Moment], leading: &[usize], follower: &[Moment], candidates: &[usize]) -> Vec<usize> {
    let mut shown: Option<usize> = None;
    let beside = |&event: &usize| {
        let wanted = share(leader, event);
        let distance = |at: usize| (share(follower, candidates[at]) - wanted).abs();
        let rank = |at: usize| (distance(at), follower[candidates[at]].kind != leader[event].kind, Some(at) == shown);
        let mut best = shown.unwrap_or(0);
        for at in best + 1..candidates.len() {
            if distance(at) > distance(best) {
                break;
            }
            if rank(at) < rank(best) {
                best = at;
            }
        }
        shown = Some(best);
        candidates[best]
    };
    leading.iter().map(beside).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reel::wire::event::EventKind::{self, Begin, EndMark, EndSweep, Finish, Start};

    fn moments(events: &[(EventKind, u64)]) -> Vec<Moment> {
        let (cycle, time, major, compacting, fresh) = Default::default();
        events
            .iter()
            .map(|&(kind, allocated)| Moment {
                kind,
                cycle,
                time,
                allocated,
                major,
                compacting,
                fresh,
                has_ledger: false,
            })
            .collect()
    }

    #[test]
    fn a_run_is_in_step_with_itself_even_where_nothing_is_allocated() {
        let cycle = [(Start, 50), (EndMark, 50), (EndSweep, 50)];
        let run = moments(&[&[(Begin, 10)], &cycle[..], &cycle[..], &[(Finish, 50)]].concat());
        let all: Vec<usize> = (0..run.len()).collect();
        assert_eq!(align(&run, &all, &run, &all), all);
    }

    #[test]
    fn shares_count_and_not_cycles_or_totals() {
        let often = moments(&[(Begin, 0), (Start, 10), (Start, 40), (Start, 60), (Start, 90), (Finish, 100)]);
        let seldom = moments(&[(Begin, 5000), (Start, 5500), (Finish, 6000)]);
        assert_eq!(align(&often, &[0, 1, 2, 3, 4, 5], &seldom, &[0, 1, 2]), [0, 0, 1, 1, 2, 2]);
    }
}
