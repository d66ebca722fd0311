//! Factorisations as nodes of the graph, which can be differentiated and replayed.

use mxnd_runtime::{Array, Placement};
use mxnd_tensor::{DType, Factorisation, Op, Result, Status};

use crate::Term;

pub struct Factored {
    /// Each is a float64 batch of matrices.
    pub results: Vec<Term>,
    /// The [`Status`] of each matrix.
    statuses: Term,
}

/// A batch of identity matrices.
pub fn identity(side: usize, count: usize, placement: Placement) -> Term {
    let [row, column] = [0, 1].map(|axis| Term::positions(axis, side, placement));
    row.is(Op::Eq, column).cast(DType::F64).then(|eye| eye.stretched(&[side, side, count]))
}

/// Splits `all`, whose columns hold each matrix's results end to end, into the separate results of
/// `kind` for the inputs `a` and `b`.
pub(crate) fn results(kind: Factorisation, all: &Term, a: &Array, b: Option<&Array>) -> Vec<Term> {
    let (sizes, mut end) = ([a.dims()[0], a.dims()[1], b.map_or(0, |b| b.dims()[1])], 0);
    let result = |[rows, columns]: [usize; 2]| {
        end += rows * columns;
        all.sliced(0, end - rows * columns, rows * columns).reshaped(&[rows, columns, a.dims()[2]])
    };
    kind.results(sizes).into_iter().map(result).collect()
}

impl Factored {
    /// Records the factorisation `kind` of `a` and `b`. Any dims after the first two hold the
    /// batch.
    pub fn new(kind: Factorisation, a: &Array, b: Option<&Array>) -> Result<Factored> {
        let count = a.dims()[2..].iter().product();
        let batch = |x: &Array| x.reshaped(&[x.dims()[0], x.dims()[1], count]);
        let (a, b) = (batch(a)?, b.map(batch).transpose()?);
        let all = a.factorised(kind, b.as_ref())?;
        let statuses = Term::from(&all).sliced(0, all.dims()[0] - 1, 1).flat();
        Ok(Factored { results: results(kind, &all.into(), &a, b.as_ref()), statuses })
    }

    /// Whether each matrix's status is `status` or worse.
    pub fn is_at_most(&self, status: Status) -> Term {
        self.statuses.is(Op::Lt, status as usize).test(Op::Not)
    }

    /// The results of one matrix, unless base R might refuse it.
    pub fn if_sound(
        kind: Factorisation,
        a: &Array,
        b: Option<&Array>,
    ) -> Result<Option<Vec<Term>>> {
        let factored = Factored::new(kind, a, b)?;
        let matrix = |own: &Term| own.then(|own| own.reshaped(&own.dims()[..2]));
        let is_sound = !factored.is_at_most(Status::Doubtful).anywhere()?;
        Ok(is_sound.then(|| factored.results.iter().map(matrix).collect()))
    }
}
