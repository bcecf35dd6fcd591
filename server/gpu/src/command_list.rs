//! A list of commands that owns what it touches.
//!
//! The validation layer cannot see what a kernel reaches through an address. So the only way to an
//! address is to declare a read or a write, and the list derives its barriers from that.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytemuck::Pod;

use crate::{
    Buffer, Error, Pipeline, Result, Span, buffer::State, device::PUSH_CONSTANT_BYTES, object::lock,
};

/// The most workgroups in a row of a dispatch. Larger counts take several rows, so the last may
/// run past the count.
pub const GRID_WIDTH: u32 = 1 << 15;

/// Unique, and never 0.
struct ListId(u64);

impl Default for ListId {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

pub enum Groups {
    Count(u32),
    /// Three u32 that an earlier command wrote.
    Indirect(Span),
    /// A rectangle of a larger grid: its first column and row, and how many it has of each.
    Part {
        first: [u32; 2],
        size: [u32; 2],
    },
}

pub(crate) enum Command {
    Barrier,
    Dispatch { pipeline: Pipeline, constants: Vec<u8>, groups: Groups },
    Copy { from: Span, to: Span },
    Fill { span: Span, word: u32 },
    Update { span: Span, bytes: Vec<u8> },
}

struct Use {
    /// While this lives, host access to the buffer is refused. It is declared before the buffer so
    /// that it drops first, and a buffer that is idle can be accessed.
    hold: Option<Arc<()>>,
    buffer: Buffer,
    assumed: State,
    after: State,
}

struct Touch {
    buffer: usize,
    bytes: Range<u64>,
    writes: bool,
}

/// The declarations of one command.
#[derive(Default)]
pub struct Access(Vec<(Span, bool)>);

impl Access {
    /// The span's address, for reading.
    pub fn read(&mut self, span: &Span) -> u64 {
        self.declare(span, false)
    }

    /// The span's address, for reading and writing.
    pub fn write(&mut self, span: &Span) -> u64 {
        self.declare(span, true)
    }

    fn declare(&mut self, span: &Span, writes: bool) -> u64 {
        self.0.push((span.clone(), writes));
        span.buffer.0.address + span.bytes.start
    }
}

#[derive(Default)]
pub struct CommandList {
    id: ListId,
    pub(crate) commands: Vec<Command>,
    pub(crate) extra_time: Duration,
    uses: HashMap<usize, Use>,
    /// The states that the list before this one leaves.
    inherited: HashMap<usize, (Buffer, State)>,
    /// What was touched since the last barrier.
    open: Vec<Touch>,
    has_barrier: bool,
}

impl CommandList {
    /// A list that assumes the work of this one, and is refused unless this one was submitted.
    pub fn successor(&self) -> Self {
        let mut inherited = self.inherited.clone();
        inherited
            .extend(self.uses.iter().map(|(&id, used)| (id, (used.buffer.clone(), used.after))));
        Self { inherited, ..Self::default() }
    }

    /// Gives work that is known to be long this much more time than the device's timeout.
    pub fn allow(&mut self, extra: Duration) {
        self.extra_time += extra;
    }

    /// Runs a kernel with the push constants that `declare` returns.
    pub fn dispatch<P: Pod>(
        &mut self,
        pipeline: &Pipeline,
        groups: Groups,
        declare: impl FnOnce(&mut Access) -> P,
    ) {
        const { assert!(size_of::<P>() <= PUSH_CONSTANT_BYTES) };
        let mut access = Access::default();
        let constants = bytemuck::bytes_of(&declare(&mut access)).to_vec();
        match &groups {
            Groups::Count(0) => return,
            Groups::Count(_) | Groups::Part { .. } => {}
            Groups::Indirect(span) => access.0.push((span.part(0, 12), false)),
        }
        self.push(access, Command::Dispatch { pipeline: pipeline.clone(), constants, groups });
    }

    /// Copies `from` to the start of `to`.
    pub fn copy(&mut self, from: &Span, to: &Span) {
        if from.size() > 0 {
            let (from, to) = (from.clone(), to.part(0, from.size()));
            let access = Access(vec![(from.clone(), false), (to.clone(), true)]);
            self.push(access, Command::Copy { from, to });
        }
    }

    /// Fills a span of whole words.
    pub fn fill(&mut self, span: &Span, word: u32) {
        if span.size() > 0 {
            let access = Access(vec![(span.clone(), true)]);
            self.push(access, Command::Fill { span: span.clone(), word });
        }
    }

    /// Writes up to 64 KiB of whole words to the start of a span. `declare` may take addresses for
    /// them, which a kernel that follows them must declare again.
    pub fn update<T: Pod>(&mut self, span: &Span, declare: impl FnOnce(&mut Access) -> Vec<T>) {
        let bytes = bytemuck::cast_slice(&declare(&mut Access::default())).to_vec();
        assert!((4..=64 << 10).contains(&bytes.len()) && bytes.len() % 4 == 0, "an update's size");
        let span = span.part(0, bytes.len() as u64);
        self.push(Access(vec![(span.clone(), true)]), Command::Update { span, bytes });
    }

    /// The buffers that another process shares, which the list has for as long as it runs.
    pub(crate) fn foreign_buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.uses.values().map(|used| &used.buffer).filter(|buffer| buffer.is_foreign())
    }

    /// The address of `target` in device memory, to be stored in `owner`. From here on the owner
    /// keeps the target alive, a read of the owner covers it, and it takes no more writes.
    pub fn embed(&mut self, owner: &Span, target: &Span) -> u64 {
        assert!(
            !target.is_on_host() && !target.is_foreign(),
            "another could write a target while a kernel reads it"
        );
        let used = self.track(&target.buffer);
        used.after.frozen = true;
        if used.after.unflushed {
            self.barrier();
        }
        lock(&owner.buffer.0.targets).push(target.buffer.clone());
        target.buffer.0.address + target.bytes.start
    }

    fn track(&mut self, buffer: &Buffer) -> &mut Use {
        self.uses.entry(buffer.id()).or_insert_with(|| {
            let inherited = self.inherited.get(&buffer.id());
            let assumed = inherited.map_or_else(|| *lock(&buffer.0.state), |&(_, state)| state);
            let after = State { unflushed: assumed.unflushed && !self.has_barrier, ..assumed };
            Use { hold: None, buffer: buffer.clone(), assumed, after }
        })
    }

    fn push(&mut self, access: Access, command: Command) {
        let mut hazard = false;
        for (span, writes) in &access.0 {
            // Against earlier submissions the unit is the whole buffer: a write waits for any of
            // them, and a read for one that wrote.
            let before = self.track(&span.buffer).assumed;
            hazard |= !self.has_barrier && (*writes || before.unflushed);
            hazard |= self.open.iter().any(|other| {
                other.buffer == span.buffer.id()
                    && (*writes || other.writes)
                    && other.bytes.start < span.bytes.end
                    && span.bytes.start < other.bytes.end
            });
        }
        if hazard {
            self.barrier();
        }
        for (span, writes) in access.0 {
            if writes {
                let writer = self.id.0;
                let after = &mut self.track(&span.buffer).after;
                assert!(!after.frozen, "a write to a buffer whose address another one stores");
                *after = State { writer, unflushed: true, frozen: false };
            }
            self.open.push(Touch { buffer: span.buffer.id(), bytes: span.bytes, writes });
        }
        self.commands.push(command);
    }

    fn barrier(&mut self) {
        if !self.has_barrier || !self.open.is_empty() {
            self.uses.values_mut().for_each(|used| used.after.unflushed = false);
            self.open.clear();
            self.has_barrier = true;
            self.commands.push(Command::Barrier);
        }
    }

    /// Compares what the list assumed with the device's record.
    pub(crate) fn check(&self) -> Result<()> {
        let holds = |used: &Use| {
            let actual = *lock(&used.buffer.0.state);
            let writes = used.after.writer == self.id.0;
            actual.writer == used.assumed.writer
                && (used.assumed.unflushed || !actual.unflushed)
                && (used.assumed.frozen || !(writes && actual.frozen))
        };
        if self.uses.values().all(holds) {
            return Ok(());
        }
        Err(Error::Invalid(
            "the command list assumed a state of a buffer that the submitted work did not leave"
                .into(),
        ))
    }

    /// Waits for the host's accesses to the list's buffers, and refuses more while the list lives.
    pub(crate) fn hold_buffers(&mut self) {
        for used in self.uses.values_mut() {
            used.hold = Some(lock(&used.buffer.0.holds).clone());
        }
    }

    /// Advances the device's record, once the list has been submitted.
    pub(crate) fn commit(&self) {
        for used in self.uses.values() {
            let mut state = lock(&used.buffer.0.state);
            // Another thread's list may have flushed a buffer that this one only reads.
            let writes = used.after.writer == self.id.0;
            let unflushed = used.after.unflushed && (writes || state.unflushed);
            *state = State { frozen: state.frozen || used.after.frozen, unflushed, ..used.after };
        }
    }
}
