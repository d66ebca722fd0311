//! Sharing tasks among threads, with a private rayon pool. A forked child does not use the pool.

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

/// The least work, in additions, that justifies one more batch of tasks for a thread.
const LEAST_PER_BATCH: usize = 1 << 18;

/// The most work between two checks for an interrupt.
const WORK_PER_BATCH: usize = 1 << 26;

/// How long a thread polls for more work before it sleeps. Waking a sleeping thread takes a good
/// part of this time.
const LINGER: Duration = Duration::from_micros(300);

/// The cores that this process may use.
pub fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A pool of `size` helper threads, or `None` in a forked child or if threads cannot be started.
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

/// Keeps this helper thread awake for [`LINGER`] after its current job, running any jobs that
/// arrive.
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

/// The range of tasks that one thread starts on. Each range has a cache line to itself.
#[repr(align(64))]
struct Stretch {
    next: AtomicUsize,
    end: usize,
}

/// Hands out batches of task numbers to one thread of a [`Cpu::share`]. The thread takes its own
/// [`Stretch`] first, and then steals what is left of the others. So it tends to get the same tasks
/// from call to call, and to find their data in its cache.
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
    /// Runs `worker` on this thread, and on as many others as `work` (a cost in additions)
    /// justifies. Between them, the workers take the numbers `0..tasks` from their queues. Returns
    /// the union of their flags, with `INTERRUPTED` added if an interrupt left tasks undone.
    pub(crate) fn share(
        &self,
        tasks: usize,
        work: usize,
        worker: &(dyn Fn(&Queue) -> u32 + Sync),
    ) -> u32 {
        let threads = self.threads.min(tasks).min(work / WORK_PER_THREAD).max(1);
        // Long batches keep each thread's memory accesses sequential, but there must be enough of
        // them for the threads to finish at about the same time.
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
            // Work that fits one batch ignores interrupts, so that it never fails half way.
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
                    // Spin, since the helpers are about to finish and sleeping would take longer.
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
