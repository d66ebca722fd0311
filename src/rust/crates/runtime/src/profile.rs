//! The time that kernels and transfers take, for `mx.profile()`.

use std::cell::Cell;
use std::time::Instant;

use mxnd_tensor::Result;

use crate::Device;

#[derive(Clone, Copy)]
pub enum Activity {
    Kernel(Device),
    /// A factorisation or the like, which a library does on the host.
    Library,
    Upload,
    Download,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: usize,
    pub seconds: f64,
    pub bytes: usize,
}

/// Kernels on the CPU and on GPUs, library routines, uploads and downloads.
pub type Tallies = [Tally; 5];

thread_local! {
    static TALLIES: Cell<Option<Tallies>> = const { Cell::new(None) };
    static IS_COUNTING: Cell<bool> = const { Cell::new(false) };
}

/// Starts or stops counting, and gives the totals of all that has been counted so far.
pub fn set_counting(on: bool) -> Tallies {
    IS_COUNTING.set(on);
    TALLIES.get().unwrap_or_default()
}

/// Runs `work`, which transfers `bytes`, and adds it to the tally of `activity` if counting is on.
/// The time includes waiting for a GPU to finish.
pub fn timed<T>(activity: Activity, bytes: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // Counting pauses here, so that the kernels that convert values count as part of their
    // transfer.
    if !IS_COUNTING.replace(false) {
        return work();
    }
    let start = Instant::now();
    let outcome = work().and_then(|value| match activity {
        Activity::Kernel(device) => device.wait().map(|()| value),
        _ => Ok(value),
    });
    let mut all = set_counting(true);
    let tally = &mut all[match activity {
        Activity::Kernel(Device::Cpu) => 0,
        Activity::Kernel(Device::Gpu(_)) => 1,
        Activity::Library => 2,
        Activity::Upload => 3,
        Activity::Download => 4,
    }];
    tally.count += 1;
    tally.seconds += start.elapsed().as_secs_f64();
    tally.bytes += bytes;
    TALLIES.set(Some(all));
    outcome
}
