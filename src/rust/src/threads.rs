//! Requests from other packages' threads.
//!
//! C code such as collapse's asks a vector for its data inside a parallel loop. R's main thread is
//! then in that loop too, and can only reach us through the same ALTREP methods. So it is enough
//! that a mutex makes these requests take turns, and that the other threads never call R.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mxnd_runtime::cuda::Gpu;
use mxnd_runtime::{Settings, configure};

/// The settings and devices of R's thread, which another thread adopts when it takes its turn.
struct Shared {
    settings: Option<Settings>,
    gpus: Vec<&'static Gpu>,
}

// SAFETY: the devices are only used by the thread whose turn it is.
unsafe impl Send for Shared {}

static SHARED: Mutex<Shared> = Mutex::new(Shared { settings: None, gpus: Vec::new() });
static TURN: Mutex<()> = Mutex::new(());

thread_local! {
    static IS_R: Cell<bool> = const { Cell::new(false) };
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn note_r_thread() {
    IS_R.set(true);
}

pub fn is_r_thread() -> bool {
    IS_R.get()
}

pub fn publish_settings(settings: Settings) {
    lock(&SHARED).settings = Some(settings);
}

/// Records the devices of R's thread, at the end of a call.
pub fn publish_devices() {
    let gpus = Gpu::all_open();
    if !gpus.is_empty() && is_r_thread() {
        lock(&SHARED).gpus = gpus;
    }
}

/// Runs `work`, which must not panic, while no other thread is inside this function.
pub fn in_turn<T>(work: impl FnOnce() -> T) -> T {
    if HAS_TURN.replace(true) {
        return work();
    }
    let _turn = lock(&TURN);
    if !is_r_thread() {
        let shared = lock(&SHARED);
        shared.settings.inspect(|&own| configure(Settings { recycles: false, ..own }));
        // SAFETY: this thread only uses them in its turns.
        unsafe { Gpu::take_over(shared.gpus.clone()) };
    }
    let outcome = work();
    HAS_TURN.set(false);
    outcome
}
