//! cuBLAS, where the machine happens to have it.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use cust::stream::Stream;
use libloading::Library;
use mxnd_tensor::{Error, Kind, Lane, Matrix, Product, Result, Scalar};

use crate::libraries;

const NAMES: &[&str] = if cfg!(windows) {
    &["cublas64_13.dll", "cublas64_12.dll"]
} else {
    &["libcublas.so.13", "libcublas.so.12", "/usr/local/cuda/lib64/libcublas.so"]
};

static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: cuBLAS is made to be loaded into any process.
    NAMES.iter().find_map(|name| unsafe { libraries::find(name) })
});

type Handle = *mut c_void;
type Gemm = unsafe extern "C" fn(
    Handle,
    c_int,
    c_int,
    c_int,
    c_int,
    c_int,
    *const u64,
    usize,
    c_int,
    usize,
    c_int,
    *const u64,
    usize,
    c_int,
) -> c_int;

/// Like [`Gemm`], with a batch stride after each leading dimension and the number of products last.
type Batched = unsafe extern "C" fn(
    Handle,
    c_int,
    c_int,
    c_int,
    c_int,
    c_int,
    *const u64,
    usize,
    c_int,
    i64,
    usize,
    c_int,
    i64,
    *const u64,
    usize,
    c_int,
    i64,
    c_int,
) -> c_int;

pub(crate) struct Cublas {
    handle: Handle,
    single: (Gemm, Batched),
    double: (Gemm, Batched),
}

/// Describes a `rows` by `columns` matrix to BLAS: whether to transpose it, and its leading
/// dimension. Returns `None` if BLAS cannot express its strides.
fn blas_form(matrix: Matrix, rows: usize, columns: usize) -> Option<(c_int, c_int)> {
    let leading = |[step, jump]: [isize; 2], run: usize, runs: usize| {
        let jump = if runs == 1 { run as isize } else { jump };
        c_int::try_from(jump).ok().filter(|_| (step == 1 || run == 1) && jump >= run as isize)
    };
    let [down, along, _] = matrix.strides;
    let plain = leading([down, along], rows, columns).map(|leading| (0, leading));
    plain.or_else(|| leading([along, down], columns, rows).map(|leading| (1, leading)))
}

impl Cublas {
    /// A handle on the current device that queues its work on `stream`.
    pub fn open(stream: &Stream) -> Option<Cublas> {
        let library = LIBRARY.as_ref()?;
        let mut handle = std::ptr::null_mut();
        // SAFETY: the signatures are those of cublas_api.h, and the library is never unloaded.
        unsafe {
            let create = library
                .get::<unsafe extern "C" fn(*mut Handle) -> c_int>(b"cublasCreate_v2")
                .ok()?;
            let attach = library
                .get::<unsafe extern "C" fn(Handle, *mut c_void) -> c_int>(b"cublasSetStream_v2")
                .ok()?;
            let both =
                |one: &[u8], many: &[u8]| Some((*library.get(one).ok()?, *library.get(many).ok()?));
            let single = both(b"cublasSgemm_v2", b"cublasSgemmStridedBatched")?;
            let double = both(b"cublasDgemm_v2", b"cublasDgemmStridedBatched")?;
            (create(&mut handle) == 0 && attach(handle, stream.as_inner().cast()) == 0)
                .then_some(Cublas { handle, single, double })
        }
    }

    /// Queues the product. Returns false, having queued nothing, if cuBLAS cannot take these
    /// layouts or sizes.
    ///
    /// # Safety
    /// As for [`crate::Gpu::matmul`], with the device current.
    pub unsafe fn multiply(&self, product: &Product, out: usize) -> Result<bool> {
        let &Product { lane, left, right, rows, depth, columns, batch } = product;
        let forms = blas_form(left, rows, depth).zip(blas_form(right, depth, columns));
        let (Some((a, b)), [Ok(m), Ok(n), Ok(k), Ok(count)], [next_a @ (0..), next_b @ (0..)]) = (
            forms,
            [rows, columns, depth, batch].map(c_int::try_from),
            [left, right].map(|side| side.strides[2] as i64),
        ) else {
            return Ok(false);
        };
        let (gemm, batched) = if lane == Lane::F32 { self.single } else { self.double };
        let [one, zero] = [1.0, 0.0].map(|value| Scalar::new(value, lane).bits);
        let (handle, x, y, next) =
            (self.handle, left.address, right.address, (rows * columns) as i64);
        // SAFETY: the caller's duties. A float lies in the low bytes of `one` and `zero`.
        let status = unsafe {
            match count {
                1 => gemm(handle, a.0, b.0, m, n, k, &one, x, a.1, y, b.1, &zero, out, m),
                _ => batched(
                    handle, a.0, b.0, m, n, k, &one, x, a.1, next_a, y, b.1, next_b, &zero, out, m,
                    next, count,
                ),
            }
        };
        match status {
            0 => Ok(true),
            status => Err(Error::new(
                Kind::Device,
                format!("Cannot multiply matrices on the GPU: cuBLAS status {status}."),
            )),
        }
    }
}
