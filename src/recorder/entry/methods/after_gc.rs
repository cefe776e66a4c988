//! The methods behind `subscription.rb`.

use crate::entry::delivery::{self, HOME, with_queue};
use crate::entry::events::between_cycles;
use crate::entry::reconcile::install;
use crate::observers::after_gc::{AfterGc, Cycle};
use crate::os;
use crate::vm::access::{Jumps, SafePoint};
use crate::vm::methods::Module;
use crate::vm::reply::Reply;
use crate::vm::stats;
use crate::vm::value::Value;

/// How long `cancel` and the end of the process wait for one call of a block.
const BLOCK_TIMEOUT_NANOS: u64 = 5_000_000_000;

pub fn define(module: Module) {
    module.method(c"subscribe", subscribe);
    module.method(c"unsubscribe", unsubscribe);
    module.method(c"settle_cycles", settle_cycles);
    module.method(c"await_delivery", await_delivery);
    module.method(c"next_cycle", next_cycle);
}

/// Queues the cycles from now on, and gives the number of the last before them.
fn subscribe(safe_point: &mut SafePoint, []: [Value; 0]) -> Jumps<Option<u64>> {
    HOME.set(safe_point)?;
    let subscribed = with_queue(safe_point, AfterGc::subscribe);
    install(safe_point)?;
    Ok(subscribed.map(|()| stats::cycle()))
}

fn unsubscribe(safe_point: &mut SafePoint, []: [Value; 0]) -> Jumps<()> {
    with_queue(safe_point, AfterGc::unsubscribe);
    install(safe_point)
}

/// Finishes the cycle under way, has all that is queued delivered, and gives `GC.count`.
fn settle_cycles(safe_point: &mut SafePoint, []: [Value; 0]) -> Jumps<u64> {
    between_cycles(safe_point, |recorder, _| recorder.observers.get::<AfterGc>().settle())?;
    let last = stats::cycle();
    // Not through the postponed job, which does not run within a finalizer.
    delivery::deliver(safe_point);
    Ok(last)
}

/// Waits for the blocks to have had every cycle up to `last`, and tells whether they have.
fn await_delivery(safe_point: &mut SafePoint, [last]: [Value; 1]) -> Jumps<bool> {
    let (mut awaited, mut deadline) = (None, 0);
    while let Some(oldest) = with_queue(safe_point, |queue| queue.undelivered()).flatten()
        && Some(oldest) <= last.number()
    {
        if awaited.replace(oldest) != Some(oldest) {
            deadline = os::now() + BLOCK_TIMEOUT_NANOS;
        } else if os::now() > deadline {
            return Ok(false);
        }
        safe_point.sleep_a_millisecond()?;
    }
    Ok(true)
}

/// Gives an instance of that class, just the number of a cycle that was missed, or nil.
fn next_cycle(safe_point: &mut SafePoint, [class]: [Value; 1]) -> Jumps<Option<Reply>> {
    let next = with_queue(safe_point, AfterGc::next).flatten();
    Ok(next.map(|(number, cycle)| cycle.map_or(number.into(), |cycle| instance(class, cycle))))
}

fn instance(class: Value, Cycle { summary, started_at, objects }: Cycle) -> Reply {
    let variables = vec![
        (c"@number", summary.number.into()),
        (c"@major", u64::from(summary.major).into()),
        (c"@reason", Reply::Symbol(summary.reason)),
        (c"@started_ns", started_at.into()),
        (c"@duration_ns", (summary.end - summary.start).into()),
        (c"@pause_ns", summary.paused.into()),
        (c"@marked", objects.kept.total.into()),
        (c"@freed", objects.freed.total.into()),
        (c"@marked_table", Reply::Text(objects.kept.table.into())),
        (c"@freed_table", Reply::Text(objects.freed.table.into())),
        (c"@path", summary.path.into()),
        (c"@lineno", u64::from(summary.line).into()),
    ];
    Reply::Instance(class, variables)
}
