//! One reel while it is being recorded: turns what the hooks see into chunks.

use crate::scan::{Mirror, Pins, Plan, Slots};
use crate::segments::Segments;
use crate::sites::Sites;
use crate::state::{Continuity, Scene};
use crate::vm::listing::Listing;
use crate::vm::stats::Counter;
use crate::wire::bits;
use crate::wire::chunk::{SOFT_PAYLOAD, Tag};
use crate::wire::event::{Event, EventKind, Pause};
use crate::wire::kinds::KindRecord;
use crate::wire::notes::{MarkerRecord, Notice, Topic};
use crate::wire::pages::Moves;
use crate::{hooks, os};

pub struct Take {
    pub out: Segments,
    pub sites: Option<Sites>,
    mirror: Mirror,
    continuity: Continuity,
    /// When the reel began, on the clock of [`os::now`].
    origin: u64,
    sequence: u64,
    pauses: Vec<Pause>,
    /// The pause of the last event, if that was a `start` that saw every page.
    read_in: Option<u64>,
}

impl Take {
    /// Its first event must be `begin`.
    pub fn new(out: Segments, sites: Option<Sites>, origin: u64) -> Take {
        let (mirror, continuity, pauses) = Default::default();
        Take { out, sites, mirror, continuity, origin, sequence: 0, pauses, read_in: None }
    }

    /// A time of [`os::now`] on the reel's clock.
    pub fn since_begin(&self, time: u64) -> u64 {
        time.saturating_sub(self.origin)
    }

    pub fn event(&mut self, scene: &mut Scene) {
        let Scene { pages, event, .. } = *scene;
        self.write_pauses();
        let step = self.continuity.step(scene.vm, event);
        if let Some(sites) = &mut self.sites {
            sites.flush(&mut self.out);
            if step.gap {
                sites.forget();
            }
        }
        if step.gap {
            if self.sequence > 0 {
                self.notice(Topic::GAP, hooks::gap_reason());
            }
            self.mirror.forget();
            self.out.chunk(Tag::RESET, &[]);
        } else if step.sweep {
            self.out.chunk(Tag::SWEEP, &[]);
        }

        let marks = event.kind == EventKind::EndMark;
        let plan = Plan {
            sweep: step.sweep,
            slots: match event.kind {
                EventKind::EndMark if !step.gap && self.read_in == scene.pause => Slots::None,
                EventKind::Start | EventKind::EndSweep if !pages.partial => Slots::Unclaimed,
                _ => Slots::All,
            },
            marks,
            pins: match event.kind {
                EventKind::EndMark if event.compacting => Pins::Read,
                EventKind::EndSweep => Pins::Keep,
                _ => Pins::Clear,
            },
        };
        self.read_in = scene.pause.filter(|_| !pages.partial && event.kind == EventKind::Start);
        let mut classify = |flags, class| scene.classes.classify(&pages, flags, class);
        self.mirror.scan(pages.all, plan, &mut classify, &mut self.out);
        if plan.slots == Slots::Unclaimed && self.mirror.objects() != scene.vm.keys.counter(Counter::LiveSlots) {
            self.mirror.scan(pages.all, Plan { sweep: false, slots: Slots::All, ..plan }, &mut classify, &mut self.out);
        }
        match self.sequence {
            0 => self.write_kinds(scene.classes.kinds()),
            _ => self.write_kinds(&scene.classes.news),
        }
        let event = Event { sequence: self.sequence, time: self.since_begin(event.time), ..event.clone() };
        self.sequence += 1;
        self.write_event(&event);

        if self.out.is_full() && !pages.partial && event.kind != EventKind::Finish {
            self.out.next_segment();
            self.out.chunk(Tag::RESET, &[]);
            self.mirror.restate(pages.all, |flags, class| scene.classes.classify(&pages, flags, class), &mut self.out);
            self.write_kinds(scene.classes.kinds());
            self.write_event(&event);
            self.sites.iter_mut().for_each(Sites::forget);
        }
        if let (Some(sites), true) = (&mut self.sites, marks) {
            sites.drop_dead(scene.vm, event.cycle);
        }
    }

    fn write_kinds<'a>(&mut self, kinds: impl IntoIterator<Item = &'a KindRecord>) {
        self.out.records(Tag::KINDS, kinds, |payload, kind| kind.encode(payload));
    }

    fn write_event(&mut self, event: &Event) {
        self.out.encode(Tag::EVENT, |payload| event.encode(payload));
        self.out.end_event();
    }

    /// `pause.start` is a time of [`os::now`].
    pub fn pause(&mut self, pause: Pause) {
        self.pauses.push(Pause { start: self.since_begin(pause.start), ..pause });
        if self.pauses.len() >= 4096 {
            self.write_pauses();
        }
    }

    fn write_pauses(&mut self) {
        if !self.pauses.is_empty() {
            self.out.encode(Tag::PAUSES, |payload| Pause::encode_all(payload, &self.pauses));
            self.pauses.clear();
        }
    }

    /// While a compaction updates references: each survivor's slot still tells where it went.
    pub fn compaction(&mut self, listing: &Listing, cycle: u64) {
        self.sites.iter_mut().for_each(Sites::forget);
        if !self.continuity.follow_compaction(cycle) {
            return;
        }
        let mut moves = Moves::default();
        self.mirror.follow_moves(|shape, survivors, left| {
            let page = listing.marked_page(shape.address).expect("a page with survivors is listed");
            for slot in bits::ones(survivors) {
                let (from, to) = (shape.address_of(slot), page.location(slot));
                if from != to {
                    moves.push(from, to);
                    left(slot);
                }
            }
            if moves.payload.len() >= SOFT_PAYLOAD {
                self.out.chunk(Tag::MOVES, &moves.payload);
                moves.clear();
            }
        });
        self.out.chunk(Tag::MOVES, &moves.payload);
    }

    pub fn mark(&mut self, label: String, cycle: u64) {
        let marker = MarkerRecord { time: self.since_begin(os::now()), cycle, label };
        self.out.encode(Tag::MARKER, |payload| marker.encode(payload));
        self.out.flush();
    }

    pub fn notice(&mut self, topic: Topic, text: &str) {
        self.out.encode(Tag::NOTICE, |payload| Notice { topic, text: text.into() }.encode(payload));
    }
}
