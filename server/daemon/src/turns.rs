//! Asking the kernel for short time slices.
//!
//! Where copies keep every core busy, a thread that wakes would wait up to 3 ms for one, and the
//! device with it. From Linux 6.12 it can have shorter turns, and so sooner ones, with the same
//! share of the time.

use std::mem;

/// The shortest that Linux allows.
const TURN_NANOS: u64 = 100_000;

/// For this thread, and the threads and processes that it starts from now on.
#[expect(unsafe_code, reason = "no library wraps these calls")]
pub fn shorten() {
    const SIZE: usize = size_of::<libc::sched_attr>();
    // SAFETY: zeros are valid for its integers, and each call touches only the size that it is told.
    unsafe {
        let mut own: libc::sched_attr = mem::zeroed();
        let is_known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut own, SIZE, 0) == 0;
        if is_known && own.sched_policy == libc::SCHED_OTHER as u32 {
            own.sched_runtime = TURN_NANOS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const own, 0);
        }
    }
}
