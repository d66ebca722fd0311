//! Definitions of the `cu*` symbols that cust links to. Each forwards to NVIDIA's driver, which is
//! loaded when it is first needed.
//!
//! This lets the package build and load on machines without CUDA. The linker keeps these symbols
//! private to our library, so they cannot shadow the real ones for other libraries.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

use libloading::Library;
use mxnd_tensor::faults::{self, Site};
use mxnd_tensor::{Error, Kind};

use crate::libraries;

const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

const OUT_OF_MEMORY: c_uint = 2;
const NOT_INITIALIZED: c_uint = 3;
const NO_DEVICE: c_uint = 100;
/// The error codes for a PTX compiler that is absent, too old or switched off.
const NO_COMPILER: [c_uint; 3] = [221, 222, 223];
const NOT_READY: c_uint = 600;
const UNKNOWN: c_uint = 999;

// SAFETY: the driver is made to be loaded into any process.
static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { libraries::find(DRIVER) });
static FORKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The driver's error code for the last failure. cust's enum lacks many newer codes, so cust is
    /// always given `UNKNOWN` and the real code is kept here.
    static FAILURE: Cell<c_uint> = const { Cell::new(0) };
}

/// Marks this process as the one that may use CUDA. A fork handler sets a flag in each child, since
/// checking the process ID instead would add several system calls to every launch.
pub fn note_process() {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            FORKED.store(true, Relaxed);
        }
        // SAFETY: the handler only sets a flag.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// Whether this is a forked child, in which CUDA is unusable.
pub fn forked() -> bool {
    FORKED.load(Relaxed)
}

/// # Safety
/// `F` must be the type of the driver's function `name`.
unsafe fn symbol<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: the caller's duty; the library is never unloaded.
    unsafe { LIBRARY.as_ref()?.get::<F>(name.as_bytes()) }.ok().map(|symbol| *symbol)
}

macro_rules! forward {
    ($($name:ident($($arg:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C" fn $name($($arg: $type),*) -> c_uint {
            type Function = unsafe extern "C" fn($($type),*) -> c_uint;
            static REAL: OnceLock<Option<Function>> = OnceLock::new();
            // SAFETY: the signature is the driver's, and the arguments are passed on as they came.
            let code = unsafe {
                match forked() {
                    true => NOT_INITIALIZED,
                    false if faults::strikes(Site::Driver) => {
                        if stringify!($name).contains("Alloc") { OUT_OF_MEMORY } else { UNKNOWN }
                    }
                    false => REAL.get_or_init(|| symbol(stringify!($name))).map_or(NO_DEVICE, |real| real($($arg),*)),
                }
            };
            if code == 0 || code == NOT_READY {
                return code;
            }
            FAILURE.set(code);
            UNKNOWN
        }
    )*};
}

pub(crate) type Ptr = *mut c_void;

forward! {
    cuCtxGetCurrent(context: Ptr);
    cuCtxSetCurrent(context: Ptr);
    cuCtxSynchronize();
    cuDeviceGet(device: Ptr, ordinal: c_int);
    cuDeviceGetAttribute(value: Ptr, attribute: c_uint, device: c_int);
    cuDeviceGetCount(count: Ptr);
    cuDeviceGetName(name: Ptr, len: c_int, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuDevicePrimaryCtxRetain(context: Ptr, device: c_int);
    cuDeviceTotalMem_v2(bytes: Ptr, device: c_int);
    cuDriverGetVersion(version: Ptr);
    cuEventCreate(event: Ptr, flags: c_uint);
    cuEventDestroy_v2(event: Ptr);
    cuEventRecord(event: Ptr, stream: Ptr);
    cuEventSynchronize(event: Ptr);
    cuGetErrorString(code: c_uint, text: Ptr);
    cuGraphDestroy(graph: Ptr);
    cuGraphExecDestroy(executable: Ptr);
    cuGraphInstantiateWithFlags(executable: Ptr, graph: Ptr, flags: u64);
    cuGraphLaunch(executable: Ptr, stream: Ptr);
    cuInit(flags: c_uint);
    cuLaunchKernel(
        function: Ptr, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint,
        block_y: c_uint, block_z: c_uint, shared: c_uint, stream: Ptr, params: Ptr, extra: Ptr
    );
    cuMemAllocHost_v2(address: Ptr, bytes: usize);
    cuMemAlloc_v2(address: Ptr, bytes: usize);
    cuMemFreeHost(address: Ptr);
    cuMemFree_v2(address: u64);
    cuMemcpyDtoHAsync_v2(to: Ptr, from: u64, bytes: usize, stream: Ptr);
    cuMemcpyHtoDAsync_v2(to: u64, from: Ptr, bytes: usize, stream: Ptr);
    cuModuleGetFunction(function: Ptr, module: Ptr, name: Ptr);
    cuModuleLoadDataEx(module: Ptr, image: Ptr, count: c_uint, options: Ptr, values: Ptr);
    cuModuleUnload(module: Ptr);
    cuPointerGetAttributes(count: c_uint, attributes: Ptr, answers: Ptr, address: u64);
    cuStreamBeginCapture_v2(stream: Ptr, mode: c_uint);
    cuStreamCreateWithPriority(stream: Ptr, flags: c_uint, priority: c_int);
    cuStreamDestroy_v2(stream: Ptr);
    cuStreamGetCaptureInfo_v2(stream: Ptr, status: Ptr, id: Ptr, graph: Ptr, nodes: Ptr, count: Ptr);
    cuStreamQuery(stream: Ptr);
    cuStreamSynchronize(stream: Ptr);
    cuStreamUpdateCaptureDependencies(stream: Ptr, nodes: Ptr, count: usize, flags: c_uint);
}

/// MinGW's linker wants every symbol defined, even those in parts of cust that we never call. On
/// Linux those parts are dropped, and CI fails if one of these names is left.
macro_rules! define_unused {
    ($($name:ident)*) => {$(
        #[cfg(windows)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_uint {
            FAILURE.set(UNKNOWN);
            UNKNOWN
        }
    )*};
}

define_unused! {
    cuArray3DCreate_v2 cuArray3DGetDescriptor_v2 cuArrayDestroy cuCtxCreate_v2 cuCtxDestroy_v2
    cuCtxGetApiVersion cuCtxGetCacheConfig cuCtxGetDevice cuCtxGetFlags cuCtxGetLimit
    cuCtxGetSharedMemConfig cuCtxGetStreamPriorityRange cuCtxPopCurrent_v2 cuCtxSetCacheConfig
    cuCtxSetLimit cuCtxSetSharedMemConfig cuDestroyExternalMemory cuDevicePrimaryCtxReset_v2
    cuDevicePrimaryCtxSetFlags_v2 cuEventElapsedTime cuEventQuery cuFuncGetAttribute
    cuFuncSetCacheConfig cuFuncSetSharedMemConfig cuImportExternalMemory cuLinkComplete
    cuLinkCreate_v2 cuLinkDestroy cuMemGetInfo_v2 cuMemcpyHtoD_v2 cuModuleLoadData
    cuOccupancyAvailableDynamicSMemPerBlock cuOccupancyMaxActiveBlocksPerMultiprocessor
    cuOccupancyMaxPotentialBlockSize cuStreamGetFlags cuStreamGetPriority cuStreamWaitEvent
    cuSurfObjectCreate cuSurfObjectDestroy cuSurfObjectGetResourceDesc cuTexObjectCreate
    cuTexObjectDestroy cuTexObjectGetResourceDesc
}

/// Calls `cuStreamEndCapture`. Unlike the forwarded functions, this never has a test failure
/// injected, since that would leave the stream capturing.
///
/// # Safety
/// As for the driver's function.
pub(crate) unsafe fn end_capture(stream: Ptr, graph: Ptr) -> c_uint {
    // SAFETY: this is its signature, and the caller vouches for the arguments.
    let code = unsafe {
        symbol::<unsafe extern "C" fn(Ptr, Ptr) -> c_uint>("cuStreamEndCapture")
            .map_or(NO_DEVICE, |end| end(stream, graph))
    };
    FAILURE.set(code);
    code
}

fn error_text(getter: &str, code: c_uint) -> Option<String> {
    let mut text: *const c_char = std::ptr::null();
    // SAFETY: both getters have this signature, and on success give a static C string.
    unsafe {
        let get = symbol::<unsafe extern "C" fn(c_uint, *mut *const c_char) -> c_uint>(getter)?;
        (get(code, &mut text) == 0).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

/// The last failure of a driver call, under CUDA's own name for it.
fn failure(doing: &str) -> Error {
    let code = FAILURE.get();
    let name = error_text("cuGetErrorName", code).zip(error_text("cuGetErrorString", code));
    let cause = match name {
        Some((name, meaning)) => format!("{name} ({meaning})"),
        None if code == NO_DEVICE => {
            format!("CUDA_ERROR_NO_DEVICE (the NVIDIA driver, {DRIVER}, was not found)")
        }
        None => format!("CUDA error {code}"),
    };
    let kind = if code == OUT_OF_MEMORY { Kind::Memory } else { Kind::Device };
    Error::new(kind, format!("Cannot {doing}: {cause}."))
}

/// Whether the last failure means that this driver compiles none of our kernels.
pub fn lacks_compiler() -> bool {
    NO_COMPILER.contains(&FAILURE.get())
}

/// Converts the outcome of a driver call to a `Result` with our [`Error`]. `doing` completes the
/// message: "open the GPU" gives "Cannot open the GPU", followed by the cause.
pub trait Checked<T> {
    fn or_cannot(self, doing: &str) -> Result<T, Error>;
}

impl<T> Checked<T> for cust::error::CudaResult<T> {
    fn or_cannot(self, doing: &str) -> Result<T, Error> {
        self.map_err(|_| failure(doing))
    }
}

impl Checked<()> for cust::sys::CUresult {
    fn or_cannot(self, doing: &str) -> Result<(), Error> {
        if self == cust::sys::CUresult::CUDA_SUCCESS { Ok(()) } else { Err(failure(doing)) }
    }
}

impl Checked<()> for c_uint {
    fn or_cannot(self, doing: &str) -> Result<(), Error> {
        if self == 0 { Ok(()) } else { Err(failure(doing)) }
    }
}
