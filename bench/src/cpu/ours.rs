//! The CPU backend, driven as the daemon drives it: from shared memory, two slices at a time.

use std::collections::VecDeque;

use anyhow::{Context, Result, bail};
use raycastd_backend::{Backend, Key, MemoryRange, Options, Outcome, Slice};
use raycastd_cpu::{Cpu, Geometry, Mapping};
use raycastd_model::{Column, Field, Preset, Query, Question, Source};

use crate::scene::Mesh;
use crate::tracer::{Ray, Record};

const MEMORY: Key = 1;
const ROUNDS_IN_FLIGHT: usize = 2;

pub struct Ours {
    cpu: Cpu,
    /// The rays, and then the records.
    memory: Mapping,
    ray_count: usize,
    mesh: Option<Geometry>,
}

impl Ours {
    /// For sets of `ray_count` rays.
    pub fn new(options: &Options, ray_count: usize) -> Result<Self> {
        let mut cpu = Cpu::open(options)?;
        let (memory, file) =
            Mapping::create((ray_count * (size_of::<Ray>() + size_of::<Record>())) as u64)?;
        cpu.attach(MEMORY, &file, None)?;
        Ok(Self { cpu, memory, ray_count, mesh: None })
    }

    pub fn description(&self) -> &str {
        &self.cpu.capabilities().device.driver
    }

    pub fn clear(&mut self) {
        self.mesh = None;
    }

    /// Returns the bytes that the mesh keeps.
    pub fn build(&mut self, mesh: &Mesh, preset: Preset) -> Result<u64> {
        Ok(self.mesh.insert(self.cpu.build_mesh(&mesh.vertices, &mesh.faces, preset)?).bytes())
    }

    pub fn load(&self, rays: &[Ray]) {
        self.memory.write(0, rays);
        self.memory.write(size_of_val(rays) as u64, &vec![Record::UNWRITTEN; rays.len()]);
    }

    pub fn records(&self) -> Vec<Record> {
        let mut records = Vec::new();
        self.memory.read((self.ray_count * size_of::<Ray>()) as u64, self.ray_count, &mut records);
        records
    }

    /// Answers the loaded rays.
    pub fn trace(&mut self, any: bool) -> Result<()> {
        let mesh = self.mesh.clone().context("nothing was built")?;
        let step = self.cpu.capabilities().full_slice_rays as usize;
        let (mut firsts, mut rounds) = ((0..self.ray_count).step_by(step), VecDeque::new());
        loop {
            while rounds.len() < ROUNDS_IN_FLIGHT
                && let Some(first) = firsts.next()
            {
                let job = self
                    .cpu
                    .prepare(&mesh, &self.slice(first, step.min(self.ray_count - first), any))?;
                rounds.push_back(self.cpu.submit(vec![job])?);
            }
            let Some(round) = rounds.pop_front() else { return Ok(()) };
            for outcome in self.cpu.wait(round)? {
                match outcome {
                    Outcome::Done(_) => {}
                    Outcome::Unfinished(job) => rounds.push_back(self.cpu.submit(vec![job])?),
                    Outcome::Invalid(why) => bail!(why),
                }
            }
        }
    }

    fn slice(&self, first: usize, count: usize, any: bool) -> Slice {
        let range = |start: usize, size: usize| MemoryRange {
            memory: MEMORY,
            offset: (start + first * size) as u64,
            length: (count * size) as u64,
        };
        let source = Source::Packed { rays: Column::new(range(0, size_of::<Ray>()), count as u64) };
        let question = if any { Question::Any } else { Question::Closest };
        let query = Query {
            rays: 0..count as u64,
            question,
            fields: vec![Field::Record],
            ..Query::new(source)
        };
        Slice::new(query, vec![range(self.ray_count * size_of::<Ray>(), size_of::<Record>())])
    }
}
