//! Generated PTX assembles. This needs NVIDIA's `ptxas` on the PATH, but no GPU.

use std::process::Command;

use mxnd_cuda::codegen::{Frame, Signature};
use mxnd_tensor::{Builder, Job, Lane, Layout, MemoryOp, Op, Reducer, Scalar, Space};

fn assemble(name: &str, ptx: &str) {
    assemble_for("sm_75", name, ptx);
}

fn assemble_for(gpu: &str, name: &str, ptx: &str) {
    let path = format!("{}/{name}.ptx", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&path, ptx).unwrap();
    let arguments =
        ["--gpu-name", gpu, "--warning-as-error", "--output-file", &format!("{path}.cubin"), &path];
    let run = Command::new("ptxas").args(arguments).output().expect("ptxas on the PATH");
    assert!(run.status.success(), "{path}: {}", String::from_utf8_lossy(&run.stderr));
}

/// `op` on one input for each of its arguments.
fn job(op: Op, lanes: &[Lane]) -> Job {
    let mut builder = Builder::default();
    let args: Vec<_> =
        lanes.iter().enumerate().map(|(input, &lane)| builder.input(input, lane)).collect();
    let result = builder.apply(op, &args);
    let mut job = builder.finish(result);
    job.inputs.resize(lanes.len(), 0);
    job
}

/// Spaces in which the inputs take turns to be dense, contiguous in runs, and strided.
fn space(inputs: usize, turn: usize) -> Space {
    let dims = [8, 5, 3];
    let layouts = [
        Layout::column_major(&dims),
        Layout::column_major(&[8, 1, 3]),
        Layout::dense(&dims, &[2, 0, 1]),
    ];
    Space::new(
        &dims,
        &[0, 1, 2],
        &(0..inputs).map(|input| &layouts[(input + turn) % 3]).collect::<Vec<_>>(),
    )
}

#[test]
#[ignore = "needs ptxas"]
fn every_row_of_the_op_table() {
    let rows = Op::ALL
        .iter()
        .flat_map(|&op| Lane::ALL.into_iter().filter_map(move |lane| Some((op, op.row(lane)?))));
    for (turn, (op, row)) in rows.enumerate() {
        let signature =
            Signature::new(Frame::Map, &job(op, row.args), &space(row.args.len(), turn), None);
        assemble(&format!("{op:?}_{:?}", row.args[0]), &signature.ptx());
    }
}

#[test]
#[ignore = "needs ptxas"]
fn every_reducer_in_every_frame() {
    for &step in Op::ALL.iter().filter(|op| op.accumulates()) {
        for (turn, row) in Lane::ALL.into_iter().filter_map(|lane| step.row(lane)).enumerate() {
            let reducer = Reducer::new(step, Scalar::new(0.0, row.result));
            for frame in [Frame::Runs, Frame::Columns, Frame::Scan] {
                let signature = Signature::new(
                    frame,
                    &job(Op::Neg, &row.args[1..]),
                    &space(1, turn),
                    Some(reducer),
                );
                assemble(&format!("{frame:?}_{step:?}_{:?}", row.result), &signature.ptx());
            }
        }
    }
}

#[test]
#[ignore = "needs ptxas"]
fn a_program_of_scalars_and_positions_with_repeated_slow_paths() {
    let mut builder = Builder::default();
    let args = [builder.position(), builder.scalar(1i64), builder.scalar(2i64)];
    let mut value = builder.apply(Op::Uniform, &args);
    for op in [Op::Sin, Op::Lgamma, Op::Sin, Op::ToF32, Op::Tan, Op::Tan] {
        value = builder.apply(op, &[value]);
    }
    assemble(
        "sampler",
        &Signature::new(Frame::Map, &builder.finish(value), &Space::flat(9, 0), None).ptx(),
    );
}

#[test]
#[ignore = "needs ptxas"]
fn gathers_scatters_and_stores_of_each_size() {
    for (turn, lane) in Lane::ALL.into_iter().enumerate() {
        for (op, arity) in [(MemoryOp::Gather, 3), (MemoryOp::Scatter, 3), (MemoryOp::Store, 1)] {
            let mut builder = Builder::default();
            let args = [builder.input(0, lane), builder.position(), builder.scalar(9i64)];
            let result = builder.memory_op(op, 1, &args[..arity]);
            let mut job = builder.finish(result);
            job.inputs.resize(2, 0);
            assemble(
                &format!("{op:?}_{lane:?}"),
                &Signature::new(Frame::Map, &job, &space(2, turn), None).ptx(),
            );
        }
    }
}

#[test]
#[ignore = "needs ptxas"]
fn the_fixed_kernels() {
    assemble("contract", include_str!("../kernels/contract.ptx"));
    // sm_75 holds fewer threads than softmax's occupancy hint asks for, and ignores it with a warning.
    assemble_for("sm_80", "softmax", include_str!("../kernels/softmax.ptx"));
    assemble("segments", include_str!("../kernels/segments.ptx"));
    assemble("factor", include_str!("../kernels/factor.ptx"));
    assemble("select", include_str!("../kernels/select.ptx"));
    assemble("sort", include_str!("../kernels/sort.ptx"));
    assemble("transpose", include_str!("../kernels/transpose.ptx"));
}
