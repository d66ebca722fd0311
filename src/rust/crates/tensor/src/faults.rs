//! Failures on request, so that tests reach the code that handles them.

use std::cell::Cell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Site {
    /// Taking a host buffer.
    Host,
    /// Any call of the CUDA driver.
    Driver,
}

thread_local! {
    /// Where, how many calls to let through, and how many to fail after that.
    static PLAN: Cell<(Site, usize, usize)> = const { Cell::new((Site::Host, 0, 0)) };
    static HOST_CAP: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Has every host buffer of more than `bytes` fail.
pub fn cap_host(bytes: usize) {
    HOST_CAP.set(bytes);
}

pub fn strikes_host(bytes: usize) -> bool {
    bytes > HOST_CAP.get() || strikes(Site::Host)
}

/// Has `count` calls at `site` fail after the next `skip`. Gives how many of the last plan did not.
pub fn plan(site: Site, skip: usize, count: usize) -> usize {
    PLAN.replace((site, skip, count)).2
}

pub fn strikes(here: Site) -> bool {
    let (site, skip, count) = PLAN.get();
    if count == 0 || site != here {
        return false;
    }
    PLAN.set(if skip > 0 { (site, skip - 1, count) } else { (site, 0, count - 1) });
    skip == 0
}
