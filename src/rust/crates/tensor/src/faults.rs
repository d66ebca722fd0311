//! Fault injection, so that tests reach the code that handles failures.

use std::cell::Cell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Site {
    /// Taking a host buffer.
    Host,
    /// Any call of the CUDA driver.
    Driver,
}

thread_local! {
    /// The site, how many calls there to let through, and how many to fail after that.
    static PLAN: Cell<(Site, usize, usize)> = const { Cell::new((Site::Host, 0, 0)) };
    static HOST_CAP: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Makes every allocation of more than `bytes` on the host fail.
pub fn cap_host(bytes: usize) {
    HOST_CAP.set(bytes);
}

pub fn strikes_host(bytes: usize) -> bool {
    bytes > HOST_CAP.get() || strikes(Site::Host)
}

/// Makes `count` calls at `site` fail, after letting `skip` through. Returns how many failures of
/// the previous plan had not yet happened.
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
