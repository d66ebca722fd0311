//! Whether the driver can run our kernels, found out before any array goes to a GPU.

use std::cell::OnceCell;

use cust::CudaApiVersion;
use cust::module::Module;
use mxnd_tensor::{Error, Kind, Result};

use crate::driver::{Checked, lacks_compiler};
use crate::ptx;

/// The first major version of CUDA whose driver compiles the shipped PTX, and that driver's number.
const OLDEST_CUDA: i32 = 12;
const OLDEST_DRIVER: i32 = 525;

thread_local! {
    static REFUSAL: OnceCell<Error> = const { OnceCell::new() };
}

/// Fails if the driver is too old. This needs no context on any device.
pub fn check_version() -> Result<()> {
    let version = CudaApiVersion::get().or_cannot("use a GPU")?;
    if version.major() >= OLDEST_CUDA {
        return Ok(());
    }
    let message = format!(
        "Cannot use a GPU: the NVIDIA driver is too old. It supports CUDA {}.{}, and mxnd needs CUDA {OLDEST_CUDA}.0, which comes with driver {OLDEST_DRIVER} or later.",
        version.major(),
        version.minor()
    );
    Err(Error::new(Kind::Device, message))
}

/// Checks that the driver can compile PTX, by compiling an empty kernel in the current context. Its
/// compiler is a separate library, which in a container may be missing or of another version.
pub fn check_compiler() -> Result<()> {
    let kernel = format!("{}.visible .entry probe()\n{{\n\tret;\n}}\n", ptx::header());
    let doing = format!(
        "use a GPU, since the NVIDIA driver is too old or incomplete (mxnd needs {OLDEST_DRIVER} or later)"
    );
    match Module::from_ptx(kernel, &[]) {
        Err(error) if lacks_compiler() => Err(error)
            .or_cannot(&doing)
            .inspect_err(|error| REFUSAL.with(|r| _ = r.set(error.clone()))),
        outcome => outcome.map(drop).or_cannot("compile a GPU kernel"),
    }
}

/// Returns the error again if [`check_compiler`] has found no usable compiler. The error is cached
/// because opening a device to repeat the check is slow.
pub fn check_earlier_refusal() -> Result<()> {
    REFUSAL.with(|refusal| refusal.get().cloned().map_or(Ok(()), Err))
}
