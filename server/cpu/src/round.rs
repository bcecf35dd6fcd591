//! Jobs whose pieces the threads are working off.

use std::{
    collections::VecDeque,
    mem,
    ops::Range,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use raycastd_backend::{Error, Outcome, Result, SLICE_STEP};
use rayon::ThreadPool;

use crate::query::{Job, Part, Piece};

/// Pieces that are not done by this share of the timeout are left for the next round.
const WORKING_SHARE: u32 = 16;
/// So few rays take less time than waking another thread.
const MAX_INLINE_RAYS: u64 = 128;

/// Dropping it cancels the pieces that have not begun, and waits for the others.
pub struct Round {
    jobs: Vec<Job>,
    work: Arc<Work>,
    timeout: Duration,
    began: Instant,
}

/// What the threads share.
struct Work {
    progress: Mutex<Progress>,
    is_over: Condvar,
    deadline: Instant,
}

struct Progress {
    /// With the position of each one's job.
    waiting: VecDeque<(usize, Piece)>,
    running: usize,
    finished: Vec<Finished>,
}

struct Finished {
    job: usize,
    numbers: Range<u64>,
    part: Option<Part>,
    nanos: u64,
}

impl Progress {
    fn is_over(&self) -> bool {
        self.running == 0 && self.waiting.is_empty()
    }
}

impl Round {
    /// If it `hangs`, it waits for a piece that no thread has.
    pub(crate) fn start(
        pool: &ThreadPool,
        mut jobs: Vec<Job>,
        timeout: Duration,
        hangs: bool,
    ) -> Self {
        let pieces = jobs
            .iter_mut()
            .enumerate()
            .flat_map(|(index, job)| job.hand_out().map(move |piece| (index, piece)));
        let (waiting, began): (VecDeque<_>, _) = (pieces.collect(), Instant::now());
        let (piece_count, ray_count) =
            (waiting.len(), waiting.iter().map(|(_, piece)| piece.ray_count()).sum::<u64>());
        let progress =
            Progress { waiting, running: hangs.into(), finished: Vec::with_capacity(piece_count) };
        let deadline = began + timeout / WORKING_SHARE;
        let work = Arc::new(Work { progress: progress.into(), is_over: Condvar::new(), deadline });
        if ray_count <= MAX_INLINE_RAYS {
            work.run();
        } else {
            for work in
                std::iter::repeat_n(work.clone(), pool.current_num_threads().min(piece_count))
            {
                pool.spawn_fifo(move || work.run());
            }
        }
        Self { jobs, work, timeout, began }
    }

    pub(crate) fn is_done(&self) -> Result<bool> {
        match self.work.progress().is_over() {
            false if self.began.elapsed() > self.timeout => Err(Error::Timeout(self.timeout)),
            is_done => Ok(is_done),
        }
    }

    pub(crate) fn wait(mut self) -> Result<Vec<Outcome<Job>>> {
        for Finished { job, numbers, part, nanos } in self.finished()? {
            self.jobs[job].take_back(numbers, part, nanos);
        }
        Ok(self.jobs.drain(..).map(Job::advance).collect())
    }

    /// Waits until the round is over or overdue.
    fn finished(&self) -> Result<Vec<Finished>> {
        let patience = self.timeout.saturating_sub(self.began.elapsed());
        let waited =
            self.work
                .is_over
                .wait_timeout_while(self.work.progress(), patience, |progress| !progress.is_over());
        let (mut progress, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if progress.is_over() {
            Ok(mem::take(&mut progress.finished))
        } else {
            Err(Error::Timeout(self.timeout))
        }
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        self.work.progress().waiting.clear();
        drop(self.finished());
    }
}

impl Work {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes pieces until none is left. The first always begins, and one that cannot be cut smaller
    /// then runs to its end, so every round gets further.
    fn run(&self) {
        let mut progress = self.progress();
        while let Some((job, piece)) = progress.waiting.pop_front() {
            let is_first = progress.running == 0 && progress.finished.is_empty();
            progress.running += 1;
            drop(progress);
            let (began, mut part, mut nanos) = (Instant::now(), None, 0);
            if is_first || began < self.deadline {
                part = piece.answer((piece.ray_count() > SLICE_STEP).then_some(self.deadline)).ok();
                nanos = (began.elapsed().as_nanos() as u64).max(1);
            }
            // Once the round is over, no thread may still hold its geometry or its memory.
            let numbers = piece.numbers.clone();
            drop(piece);
            progress = self.progress();
            progress.running -= 1;
            progress.finished.push(Finished { job, numbers, part, nanos });
        }
        if progress.is_over() {
            self.is_over.notify_one();
        }
    }
}
