//! Running a long command list as several submissions of bounded length.
//!
//! A driver resets a device whose submission runs too long, and nothing else gets a turn during one.

use std::{mem, sync::Arc};

use crate::{
    CommandList, Device, GRID_WIDTH, Groups, Location, Result, Span, Submission,
    command_list::Command, submission::Position,
};

/// No workgroup handles more items than this.
const GROUP_ITEMS: u64 = 2048;
/// Copying or filling this many bytes counts as a pass over one item.
const ITEM_BYTES: u64 = 64;
/// An indirect dispatch is taken to handle this share of the items, where all of them would fit.
const INDIRECT_SHARE: u64 = 8;
/// A submission holds this many commands of the greatest size, or more that are smaller.
const COMMANDS_PER_SUBMISSION: u64 = 2;

/// How much work a list is. Each of its dispatches is at most one pass over all the items.
#[derive(Clone, Copy)]
pub struct Extent {
    pub items: u64,
    /// The most that one command may handle.
    pub part_items: u64,
}

impl Device {
    /// As [`submit`](Self::submit), but runs all except the last part of a long list before it
    /// returns. Other threads' submissions go between the parts, and must not write its buffers.
    pub fn submit_in_parts(&self, mut list: CommandList, extent: Extent) -> Result<Submission> {
        list.hold_buffers();
        let commands = mem::take(&mut list.commands);
        let mut run = PartialRun {
            device: self,
            list: Arc::new(list),
            commands: Vec::new(),
            items: 0,
            nanos: None,
        };
        for mut command in commands {
            if let Command::Dispatch { groups, .. } = &mut command
                && let Groups::Indirect(grid) = groups
                && extent.items > extent.part_items
            {
                *groups = Groups::Count(run.read_group_count(grid)?);
            }
            let items = extent.items_of(&command);
            let count = items.div_ceil(extent.part_items).max(1);
            for part in cut(command, count) {
                if run.items + items / count > COMMANDS_PER_SUBMISSION * extent.part_items {
                    run.run_commands()?;
                }
                run.items += items / count;
                run.commands.push(part);
            }
        }
        Ok(run.submit(true)?.after(run.nanos.unwrap_or(0)))
    }
}

impl Extent {
    fn items_of(self, command: &Command) -> u64 {
        match command {
            Command::Dispatch { groups: Groups::Count(count), .. } => {
                self.items.min(u64::from(*count) * GROUP_ITEMS)
            }
            Command::Dispatch { .. } => self.items / INDIRECT_SHARE,
            Command::Copy { to: span, .. } | Command::Fill { span, .. } => span.size() / ITEM_BYTES,
            Command::Barrier | Command::Update { .. } => 0,
        }
    }
}

struct PartialRun<'a> {
    device: &'a Device,
    list: Arc<CommandList>,
    /// Those of the next submission, and the items that they handle.
    commands: Vec<Command>,
    items: u64,
    /// The device's time for the parts that have run, if any has.
    nanos: Option<u64>,
}

impl PartialRun<'_> {
    fn submit(&mut self, is_last: bool) -> Result<Submission> {
        self.items = 0;
        let position = Position { is_first: self.nanos.is_none(), is_last };
        self.device.submit_commands(self.list.clone(), mem::take(&mut self.commands), position)
    }

    fn run_commands(&mut self) -> Result<()> {
        let nanos = self.submit(false)?.wait()?;
        *self.nanos.get_or_insert(0) += nanos;
        Ok(())
    }

    /// Runs the commands so far, which write `grid` and end with a barrier.
    fn read_group_count(&mut self, grid: &Span) -> Result<u32> {
        let copy = self.device.buffer(12, Location::Host)?.whole();
        self.commands.push(Command::Copy { from: grid.part(0, 12), to: copy.clone() });
        self.run_commands()?;
        Ok(copy.load::<u32>(3).into_iter().product())
    }
}

/// Up to `count` commands that together do what `command` does.
fn cut(command: Command, count: u64) -> Vec<Command> {
    let ranges = |total: u64, step: u64| {
        let size = total.div_ceil(count).next_multiple_of(step).max(step);
        (0..total).step_by(size as usize).map(move |first| (first, size.min(total - first)))
    };
    match command {
        Command::Dispatch { groups: Groups::Count(0), .. } => Vec::new(),
        whole if count == 1 => vec![whole],
        Command::Dispatch { pipeline, constants, groups: Groups::Count(total) } => {
            let part = |first: [u64; 2], size: [u64; 2]| Command::Dispatch {
                pipeline: pipeline.clone(),
                constants: constants.clone(),
                groups: Groups::Part {
                    first: first.map(|n| n as u32),
                    size: size.map(|n| n as u32),
                },
            };
            let total = u64::from(total);
            // Kernels number their workgroups by the width of the dispatch, so a grid of several
            // rows is cut only between them.
            match total.div_ceil(GRID_WIDTH.into()) {
                1 => ranges(total, 1).map(|(x, width)| part([x, 0], [width, 1])).collect(),
                rows => {
                    let rows = rows.next_multiple_of(count);
                    let width = total.div_ceil(rows);
                    ranges(rows, 1).map(|(y, height)| part([0, y], [width, height])).collect()
                }
            }
        }
        Command::Copy { from, to } => ranges(to.size(), ITEM_BYTES)
            .map(|(at, size)| Command::Copy { from: from.part(at, size), to: to.part(at, size) })
            .collect(),
        Command::Fill { span, word } => ranges(span.size(), ITEM_BYTES)
            .map(|(at, size)| Command::Fill { span: span.part(at, size), word })
            .collect(),
        whole => vec![whole],
    }
}
