//! Jobs whose pieces the threads are working off.

use std::{
    ops::Range,
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use raycastd_backend::{Error, Outcome, Result, SLICE_STEP};
use rayon::ThreadPool;

use crate::query::{Job, Part, Piece};

/// Pieces that are not done by this share of the timeout are left for the next round.
const WORKING_SHARE: u32 = 16;
/// So few rays take less time than waking another thread.
const MAX_INLINE_RAYS: u64 = 128;

pub struct Round {
    jobs: Vec<Job>,
    work: Arc<Work>,
    timeout: Duration,
    began: Instant,
}

/// What the threads share.
struct Work {
    /// With the position of each one's job.
    pieces: Vec<(usize, Piece)>,
    taken: AtomicUsize,
    deadline: Instant,
    finished: Mutex<Vec<Finished>>,
    /// How many of those end the round.
    awaited: usize,
    all_finished: Condvar,
}

struct Finished {
    job: usize,
    numbers: Range<u64>,
    part: Option<Part>,
    nanos: u64,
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
        let (pieces, began): (Vec<_>, _) = (pieces.collect(), Instant::now());
        let work = Arc::new(Work {
            taken: AtomicUsize::new(0),
            deadline: began + timeout / WORKING_SHARE,
            finished: Mutex::new(Vec::with_capacity(pieces.len())),
            awaited: pieces.len() + usize::from(hangs),
            all_finished: Condvar::new(),
            pieces,
        });
        if work.pieces.iter().map(|(_, piece)| piece.ray_count()).sum::<u64>() <= MAX_INLINE_RAYS {
            work.run();
        } else {
            for work in
                std::iter::repeat_n(work.clone(), pool.current_num_threads().min(work.pieces.len()))
            {
                pool.spawn_fifo(move || work.run());
            }
        }
        Self { jobs, work, timeout, began }
    }

    pub(crate) fn is_done(&self) -> Result<bool> {
        match self.work.finished().len() == self.work.awaited {
            false if self.began.elapsed() > self.timeout => Err(Error::Timeout(self.timeout)),
            is_done => Ok(is_done),
        }
    }

    pub(crate) fn wait(mut self) -> Result<Vec<Outcome<Job>>> {
        let Work { awaited, all_finished, .. } = &*self.work;
        let patience = self.timeout.saturating_sub(self.began.elapsed());
        let waited = all_finished
            .wait_timeout_while(self.work.finished(), patience, |done| done.len() < *awaited);
        let (mut finished, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if finished.len() < *awaited {
            return Err(Error::Timeout(self.timeout));
        }
        for Finished { job, numbers, part, nanos } in finished.drain(..) {
            self.jobs[job].take_back(numbers, part, nanos);
        }
        Ok(self.jobs.into_iter().map(Job::advance).collect())
    }
}

impl Work {
    fn finished(&self) -> MutexGuard<'_, Vec<Finished>> {
        self.finished.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes pieces until none is left. The first always begins, and one that cannot be cut smaller
    /// then runs to its end, so every round gets further.
    fn run(&self) {
        let mut own = Vec::new();
        while let index = self.taken.fetch_add(1, Relaxed)
            && let Some((job, piece)) = self.pieces.get(index)
        {
            let (began, mut part, mut nanos) = (Instant::now(), None, 0);
            if index == 0 || began < self.deadline {
                part = piece.answer((piece.ray_count() > SLICE_STEP).then_some(self.deadline)).ok();
                nanos = (began.elapsed().as_nanos() as u64).max(1);
            }
            own.push(Finished { job: *job, numbers: piece.numbers.clone(), part, nanos });
        }
        let mut finished = self.finished();
        finished.append(&mut own);
        if finished.len() == self.awaited {
            self.all_finished.notify_one();
        }
    }
}
