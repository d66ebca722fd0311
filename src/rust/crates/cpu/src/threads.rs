//! Our own rayon pool, which a forked child leaves alone.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use mxnd_tensor::{flag, interrupt};
use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

use smallvec::SmallVec;

use crate::Cpu;

/// The work, in additions, that pays for waking one more thread.
const WORK_PER_THREAD: usize = 1 << 16;

/// The least work for which a thread's stretch is cut into one more batch.
const LEAST_PER_BATCH: usize = 1 << 18;

/// The most work between two looks for an interrupt.
const WORK_PER_BATCH: usize = 1 << 26;

/// How long a thread looks for more work before it sleeps. Waking it takes a good part of this.
const LINGER: Duration = Duration::from_micros(300);

/// The cores that this process may use.
pub fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A pool of `size` helpers, or none if threads cannot be had.
fn helpers(size: usize) -> Option<Arc<ThreadPool>> {
    static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    match &*slot {
        // A fork copies the pool without its threads: using it or dropping it would hang.
        Some((owner, _)) if *owner != std::process::id() => None,
        Some((_, pool)) if pool.current_num_threads() == size => Some(pool.clone()),
        _ => {
            let builder =
                ThreadPoolBuilder::new().num_threads(size).thread_name(|i| format!("mxnd-{i}"));
            let pool = Arc::new(builder.build().ok()?);
            *slot = Some((std::process::id(), pool.clone()));
            Some(pool)
        }
    }
}

/// Has this helper stay awake for a while after its present job, and take any that come.
fn linger() {
    thread_local! {
        static LINGERING: Cell<bool> = const { Cell::new(false) };
    }
    if LINGERING.get() {
        return;
    }
    rayon::spawn(|| {
        if LINGERING.replace(true) {
            return;
        }
        let mut since = Instant::now();
        while since.elapsed() < LINGER {
            match rayon::yield_now() {
                Some(Yield::Executed) => since = Instant::now(),
                _ => std::thread::yield_now(),
            }
        }
        LINGERING.set(false);
    });
}

/// The tasks that one thread starts on. Each has a cache line to itself.
#[repr(align(64))]
struct Stretch {
    next: AtomicUsize,
    end: usize,
}

/// Hands out ranges of task numbers to one thread of a [`Cpu::share`]: its own stretch first, and
/// then what is left of the others. So from call to call, a thread finds its data in its cache.
pub struct Queue<'a> {
    stretches: &'a [Stretch],
    own: usize,
    emptied: Cell<usize>,
    batch: usize,
    stoppable: bool,
}

impl Iterator for &Queue<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        while self.emptied.get() < self.stretches.len() && !(self.stoppable && interrupt::pending())
        {
            let Stretch { next, end } =
                &self.stretches[(self.own + self.emptied.get()) % self.stretches.len()];
            match next.fetch_add(self.batch, Relaxed) {
                start if start < *end => return Some(start..(start + self.batch).min(*end)),
                _ => self.emptied.update(|emptied| emptied + 1),
            }
        }
        None
    }
}

impl Cpu {
    /// Runs `worker` on this thread and as many others as `work` pays for, which between them
    /// draw all `tasks`. Gives the union of the flags that they return.
    pub(crate) fn share(
        &self,
        tasks: usize,
        work: usize,
        worker: &(dyn Fn(&Queue) -> u32 + Sync),
    ) -> u32 {
        let threads = self.threads.min(tasks).min(work / WORK_PER_THREAD).max(1);
        // Long batches keep each thread's memory streams long; enough of them even out the end.
        let batches = if threads == 1 {
            1
        } else {
            threads * (work / (threads * LEAST_PER_BATCH)).clamp(1, 32)
        };
        let batch = tasks.div_ceil(batches.max(work / WORK_PER_BATCH)).max(1);
        let cut = |k: usize| tasks / threads * k + (tasks % threads).min(k);
        let stretches: SmallVec<[_; 2]> =
            (0..threads).map(|k| Stretch { next: cut(k).into(), end: cut(k + 1) }).collect();
        let flags = AtomicU32::new(0);
        let run = |own: usize| {
            // A single batch always runs, so that small work never fails half way.
            let queue = Queue {
                stretches: &stretches,
                own,
                emptied: 0.into(),
                batch,
                stoppable: batch < tasks,
            };
            flags.fetch_or(worker(&queue), Relaxed);
        };
        match (threads > 1).then(|| helpers(self.threads - 1)).flatten() {
            Some(pool) => {
                let busy = AtomicUsize::new(threads - 1);
                pool.in_place_scope(|scope| {
                    for _ in 1..threads {
                        scope.spawn(|_| {
                            run(rayon::current_thread_index().map_or(0, |index| index + 1));
                            linger();
                            busy.fetch_sub(1, Relaxed);
                        });
                    }
                    run(0);
                    // The others are about to finish, and sleeping until then would take longer.
                    let start = Instant::now();
                    while busy.load(Relaxed) > 0 && start.elapsed() < LINGER {
                        std::thread::yield_now();
                    }
                    std::thread::yield_now();
                });
            }
            None => run(0),
        }
        let unfinished = stretches.iter().any(|stretch| stretch.next.load(Relaxed) < stretch.end);
        flags.into_inner() | flag::when(unfinished, flag::INTERRUPTED)
    }
}
