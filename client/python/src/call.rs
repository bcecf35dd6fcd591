//! Waiting for a call as Python expects: without the GIL, and with an ear for Ctrl-C.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use pyo3::{exceptions::PyValueError, import_exception, prelude::*};
use raycastd_client::{Call, Error as Failure};

import_exception!(raycastd._errors, Error);
import_exception!(raycastd._errors, DeniedError);
import_exception!(raycastd._errors, ExhaustedError);
import_exception!(raycastd._errors, UnavailableError);

/// How often a waiting thread takes the GIL, to run signal handlers and report progress.
const TICK: Duration = Duration::from_millis(100);

/// A Python function of the rays answered so far and the rays in all.
pub type Progress<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// Runs `call` to its end. An exception from a signal handler or from `progress` cancels it.
pub fn wait<'a, T: Send + 'a>(
    py: Python<'_>,
    call: Call<'a, T>,
    progress: Progress,
) -> PyResult<T> {
    let counts = Arc::new([AtomicU64::new(0), AtomicU64::new(0)]);
    let written = counts.clone();
    let call = call.progress(move |done, total| {
        written[0].store(done, Relaxed);
        written[1].store(total, Relaxed);
    });
    let mut future = call.into_future();
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        let outcome = py.detach(|| {
            let end = Instant::now() + TICK;
            loop {
                let outcome = future.as_mut().poll(&mut Context::from_waker(&waker));
                match end.checked_duration_since(Instant::now()) {
                    Some(left) if outcome.is_pending() => thread::park_timeout(left),
                    _ => return outcome,
                }
            }
        });
        let outcome = outcome.map_err(exception)?;
        let (done, total) = (counts[0].load(Relaxed), counts[1].load(Relaxed));
        if let Some(progress) = progress.filter(|_| total > 0) {
            progress.call1((done, total))?;
        }
        if let Poll::Ready(value) = outcome {
            return Ok(value);
        }
        py.check_signals()?;
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub fn exception(failure: Failure) -> PyErr {
    let message = failure.to_string();
    match failure {
        Failure::Invalid(_) => PyValueError::new_err(message),
        Failure::Unavailable(_) | Failure::Start(_) => UnavailableError::new_err(message),
        Failure::Exhausted(_) => ExhaustedError::new_err(message),
        Failure::Denied(_) => DeniedError::new_err(message),
        _ => Error::new_err(message),
    }
}
