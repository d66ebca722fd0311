#' mxnd: fast n-dimensional arrays on the CPU and NVIDIA GPUs
#'
#' Start with `vignette("mxnd")`. [MXNDArray] says what an array is, [mx.nd.array()] makes one, and
#' [mx.cpu()] steers where work runs. [mx.grad()] differentiates a function, and [mx.compile()]
#' speeds one up. `vignette("mxnet")` is the guide to the `mx.nd.*` functions, and
#' `vignette("networks")` to neural networks.
#'
#' @section Options:
#' * `mxnd.threads`: threads for work on the CPU, from 1 to 1024. The default is every core that the
#'   process may use. A forked child uses one, and `R CMD check` gets two.
#' * `mxnd.gpu.threshold`: the number of values from which work under [mx.auto()] goes to a GPU.
#'   `Inf` means never. By default it is `2^23`, and smaller arrays move too once much work has been
#'   done on them.
#' * `mxnd.gpu.memory`: the most bytes that mxnd may take of each GPU, counting the memory that it
#'   keeps for reuse. The default is the whole card. CUDA itself and XGBoost need some more.
#' * `mxnd.simd`: the vector instructions to use, one of `mx.info()$simd.available`. The default is
#'   the widest.
#' * `mxnd.cublas`: `FALSE` keeps matrix products on a GPU to mxnd's own kernel. By default they use
#'   cuBLAS where the machine has it.
#' * `mxnd.xgboost.library`: the path of a `libxgboost` built for CUDA; see [mx.xgb.train()].
#'
#' @section Errors:
#' A failure is a condition of class `mxnd_error` and one of `mxnd_error_argument`, `_axis`,
#' `_block`, `_device`, `_dtype`, `_file`, `_format`, `_index`, `_memory`, `_shape`, `_trace` and
#' `_xgboost`; `_internal` is a bug. Its field `arg` names the argument at fault, if there is one.
#' The call that was wrong raises it. Only a lack of memory or a fault of the GPU can come later,
#' when the value is computed. Warnings have the class `mxnd_warning`.
#'
#' @section Limits:
#' An array has at most 32 dimensions. A header may have 64 KiB in a `.npy` file and 100 MB in a
#' safetensors one, and an array interface 64 MiB. A gzipped file, or a member of a `.npz` one, may
#' be 1032 times as large as it is stored, which is the most that deflate achieves. Input past these
#' is refused before any memory is taken for it. A gzipped `.npz` file is unpacked in memory, and is
#' refused once that passes 1 GiB.
#'
#' @keywords internal
"_PACKAGE"

# The package's mutable state: the default context, the seed with the number of samples drawn under
# it, the profile, the trace, the functions that have rules for slices or versions for traces, and
# what has been found out about Python, Matrix, XGBoost and this daemon's number.
the <- new.env(parent = emptyenv())

# R defines this in the methods of a group.
utils::globalVariables(".Generic")
