//! The tiled copy between layouts.

use mxnd_tensor::{Job, MAX_RANK, Result, Space};

use crate::Gpu;
use crate::launch::THREADS;
use crate::ptx::Fixed;

/// The fewest elements in the two transposed axes for which tiles pay. With fewer, most of a tile
/// would be empty, and the cache hides the cost of strided reads.
const SMALLEST_PLANE: usize = 512;

/// `kernels/transpose.cu` has the same struct, and explains it.
#[repr(C)]
#[derive(Default)]
struct Plan {
    from: u64,
    to: u64,
    width: u64,
    rows: u64,
    from_width_stride: i64,
    from_row_stride: i64,
    to_row_stride: i64,
    width_shift: u32,
    row_shift: u32,
    pitch: u32,
    rank: u32,
    counts: [u32; MAX_RANK],
    from_strides: [i64; MAX_RANK],
    to_strides: [i64; MAX_RANK],
}

/// The axis along which `input` is contiguous, if it pays to read it in tiles.
pub(crate) fn tiled_axis(space: &Space, input: usize) -> Option<usize> {
    let axis = space.transposed_axis(input)?;
    (space.axes[0].extent * space.axes[axis].extent >= SMALLEST_PLANE).then_some(axis)
}

impl Gpu {
    /// # Safety
    /// As for [`Gpu::map`], with the device current, a job that only copies, and its [`tiled_axis`].
    pub(crate) unsafe fn transpose(
        &self,
        job: &Job,
        space: &Space,
        axis: usize,
        out: usize,
    ) -> Result<()> {
        let size = job.program.result().size();
        let area = THREADS * if size == 8 { 8 } else { 16 };
        let ((width, from_width_stride), (rows, from_row_stride)) =
            (space.along(0, 0), space.along(axis, 0));
        let tile_rows = (area / width.next_power_of_two().min(64)).min(rows.next_power_of_two());
        let tile_width = area / tile_rows;
        let to_stride =
            |axis: usize| space.axes[..axis].iter().map(|axis| axis.extent as i64).product();
        let mut plan = Plan {
            from: job.inputs[0] as u64,
            to: out as u64,
            width: width as u64,
            rows: rows as u64,
            from_width_stride: from_width_stride as i64,
            from_row_stride: from_row_stride as i64,
            to_row_stride: to_stride(axis),
            width_shift: tile_width.ilog2(),
            row_shift: tile_rows.ilog2(),
            // A warp that reads across the tile then touches each of the 32 banks once.
            pitch: (tile_rows + (32 / tile_width).max(1)) as u32,
            rank: space.axes.len() as u32,
            ..Plan::default()
        };
        let mut counts = vec![rows.div_ceil(tile_rows), width.div_ceil(tile_width)];
        for other in (1..space.axes.len()).filter(|&other| other != axis) {
            let (extent, stride) = space.along(other, 0);
            plan.from_strides[counts.len()] = stride as i64;
            plan.to_strides[counts.len()] = to_stride(other);
            counts.push(extent);
        }
        // A count past 32 bits makes more blocks than `launch` accepts.
        plan.counts.iter_mut().zip(&counts).for_each(|(field, &count)| *field = count as u32);
        // SAFETY: the plan covers the positions of `space`, which the caller vouches for.
        unsafe {
            self.launch_fixed(
                Fixed::Transpose,
                &format!("transpose{size}"),
                counts.iter().product(),
                &[plan],
            )
        }
    }
}
