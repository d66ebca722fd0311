//! Finding NVIDIA's libraries by name.

use libloading::Library;

/// The library called `name`, from the places where the system looks for one.
///
/// # Safety
/// Loading runs the library's code.
#[cfg(not(windows))]
pub(crate) unsafe fn find(name: &str) -> Option<Library> {
    // SAFETY: the caller's duty.
    unsafe { Library::new(name) }.ok()
}

/// Loads the library `name` from the system folder, where the driver is, or else from the PATH,
/// where the CUDA toolkit puts its libraries. Windows' default search would also try the working
/// directory, and so would run any file of that name that came with the user's data.
///
/// # Safety
/// Loading runs the library's code.
#[cfg(windows)]
pub(crate) unsafe fn find(name: &str) -> Option<Library> {
    use libloading::os::windows::{
        self, LOAD_LIBRARY_SEARCH_SYSTEM32, LOAD_WITH_ALTERED_SEARCH_PATH,
    };
    use std::path::{Path, absolute};

    // SAFETY: the caller's duty.
    let load = |file: &Path, flags| unsafe { windows::Library::load_with_flags(file, flags) }.ok();
    let from_path = || {
        std::env::split_paths(&std::env::var_os("PATH")?)
            .filter(|folder| folder.is_absolute())
            // This flag finds dependencies in the library's folder. It allows no forward slashes.
            .find_map(|folder| {
                load(&absolute(folder.join(name)).ok()?, LOAD_WITH_ALTERED_SEARCH_PATH)
            })
    };
    load(name.as_ref(), LOAD_LIBRARY_SEARCH_SYSTEM32).or_else(from_path).map(Library::from)
}
