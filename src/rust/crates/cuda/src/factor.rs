//! Cholesky factors and triangular solves, a panel of rows at a time.
//!
//! A panel is a band of `PANEL` rows. Each is solved with its small triangle on the diagonal, and
//! then eliminated from the rows below it. A Cholesky factorisation takes the same steps, using the
//! rows of the factor that it has finished as the triangle.

use mxnd_tensor::{Factorisation, Job, Lane, Result, Space};

use crate::Gpu;
use crate::launch::THREADS;
use crate::ptx::Fixed;

/// As in `kernels/factor.cu`.
const PANEL: usize = 32;
const TILE: usize = 64;

/// The address of the first double of a matrix, and its strides down a column and along a row.
#[derive(Clone, Copy)]
struct View(usize, [isize; 2]);

impl View {
    fn dense(address: usize, rows: usize) -> View {
        View(address, [1, rows as isize])
    }

    /// The part that starts at this element.
    fn starting_at(self, row: usize, column: usize) -> View {
        let View(address, [down, along]) = self;
        let offset = row as isize * down + column as isize * along;
        View(address.wrapping_add_signed(8 * offset), self.1)
    }

    fn transposed(self) -> View {
        View(self.0, [self.1[1], self.1[0]])
    }

    fn upside_down(self, rows: usize) -> View {
        View(self.starting_at(rows - 1, 0).0, [-self.1[0], self.1[1]])
    }

    fn params(self) -> [usize; 3] {
        [self.0, self.1[0] as usize, self.1[1] as usize]
    }
}

impl Gpu {
    /// Queues work that writes the results and the status of `kind` for the matrix `a` and any
    /// right-hand sides `b`. [`Factorisation::suits_gpu`] must hold.
    ///
    /// # Safety
    /// All three must be this device's memory, dense and of these sizes, and `out` must overlap
    /// neither of the others.
    pub unsafe fn factorise(
        &'static self,
        kind: Factorisation,
        [side, _, sides]: [usize; 3],
        [a, b]: [usize; 2],
        out: usize,
    ) -> Result<()> {
        let _current = self.enter()?;
        let is_cholesky = kind == Factorisation::Cholesky;
        let (given, len) = if is_cholesky { (a, side * side) } else { (b, side * sides) };
        let (triangle, results) = (View::dense(a, side), View::dense(out, side));
        // SAFETY: the caller's duties, and the device is current.
        unsafe {
            self.map(&Job::copy(Lane::F64, given), &Space::flat(len, 1), out)?;
            match kind {
                Factorisation::Cholesky => self.cholesky(results, side),
                Factorisation::Triangular { lower: true } => {
                    self.substitute(triangle, results, side, sides)
                }
                // With its rows and its columns in reverse, an upper triangle is a lower one.
                Factorisation::Triangular { lower: false } => {
                    let lower = triangle.upside_down(side).transposed().upside_down(side);
                    self.substitute(lower.transposed(), results.upside_down(side), side, sides)
                }
                _ => unreachable!("only the host has {kind:?}"),
            }?;
            let factor = if is_cholesky { out } else { 0 };
            self.launch_fixed(Fixed::Factor, "judge", 1, &[a, factor, side, out + 8 * len])?;
            let params = [out, side, len, is_cholesky.into()];
            self.launch_fixed(Fixed::Factor, "finish", len.div_ceil(THREADS), &params)
        }
    }

    /// Replaces the upper triangle of `a` with its Cholesky factor.
    ///
    /// # Safety
    /// The device must be current, and hold the whole matrix.
    unsafe fn cholesky(&self, a: View, side: usize) -> Result<()> {
        for start in (0..side).step_by(PANEL) {
            let (corner, rows) = (a.starting_at(start, start), side - start);
            let params = [&corner.params()[..], &[rows.min(PANEL)]].concat();
            // SAFETY: the caller's duties, and each view stays within the matrix.
            unsafe {
                self.launch_fixed(Fixed::Factor, "factor_corner", 1, &params)?;
                if rows > PANEL {
                    let beside = corner.starting_at(0, PANEL);
                    self.take_panel(corner.transposed(), beside, [rows, rows - PANEL], true)?;
                }
            }
        }
        Ok(())
    }

    /// Forward substitution: overwrites each of the `columns` columns of `x` with the solution of
    /// the triangular system `lower` for that column.
    ///
    /// # Safety
    /// The device must be current, and hold both matrices.
    unsafe fn substitute(&self, lower: View, x: View, side: usize, columns: usize) -> Result<()> {
        (0..side).step_by(PANEL).try_for_each(|start| {
            let (lower, x) = (lower.starting_at(start, start), x.starting_at(start, 0));
            // SAFETY: the caller's duties, and each view stays within its matrix.
            unsafe { self.take_panel(lower, x, [side - start, columns], false) }
        })
    }

    /// Solves for the first panel of `x`, and eliminates that from its other rows.
    ///
    /// # Safety
    /// The device must be current. Both views must have `rows`, and `x` must have `columns`.
    unsafe fn take_panel(
        &self,
        lower: View,
        x: View,
        [rows, columns]: [usize; 2],
        only_upper: bool,
    ) -> Result<()> {
        let launch = |name, blocks, a: View, sizes: &[usize]| {
            let params = [&a.params()[..], &x.params(), sizes].concat();
            // SAFETY: the caller's duties.
            unsafe { self.launch_fixed(Fixed::Factor, name, blocks, &params) }
        };
        launch("solve_panel", columns.div_ceil(THREADS), lower, &[rows.min(PANEL), columns])?;
        if rows <= PANEL {
            return Ok(());
        }
        let (below, rest) = (lower.starting_at(PANEL, 0), rows - PANEL);
        let tiles = rest.div_ceil(TILE) * columns.div_ceil(TILE);
        launch("eliminate", tiles, below, &[rest, columns, only_upper.into()])
    }
}
