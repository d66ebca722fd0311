# Times XGBoost on an NDArray beside its usual input, and prints a Markdown table.
# Usage: Rscript bench/xgboost.R cpu         beside the R package on a plain matrix (Linux only)
#        Rscript bench/xgboost.R gpu PYTHON  beside Python's xgboost on CuPy, with the same library

library(mxnd)
args <- commandArgs(trailingOnly = TRUE)

example <- function(rows, ctx) {
  mx.set.seed(1)
  x <- mx.rnorm(c(rows, 50), ctx = ctx)
  list(x = x, y = mx.nd.wait(x[, 1] * x[, 2] + sin(x[, 3]) + rowMeans(x)))
}

once <- function(work, before = list) {
  before()
  start <- Sys.time()
  work()
  1000 * as.double(Sys.time() - start, units = "secs")
}

# The median of several runs, after one that does not count.
milliseconds <- function(work, runs) {
  stats::median(replicate(runs + 1, once(work))[-1])
}

# The most memory that the process has during `work`, its inputs included.
peak_megabytes <- function(work) {
  gc()
  mx.memory(release = TRUE)
  writeLines("5", "/proc/self/clear_refs")
  work()
  as.double(gsub("\\D", "", grep("^VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1000
}

# Predicting and making a DMatrix, from an NDArray or from a plain matrix.
cpu_works <- function(side) {
  data <- example(1e6, mx.cpu())
  model <- xgboost::xgb.train(list(seed = 1), mx.xgb.DMatrix(data$x[1:2e4, ], data$y[1:2e4]), 100)
  if (side == "plain") {
    data <- lapply(data, function(x) as.array(x) + 0)
  }
  make <- if (side == "plain") xgboost::xgb.DMatrix else mx.xgb.DMatrix
  predict <- if (side == "plain") stats::predict else mx.xgb.predict
  list(function() predict(model, data$x), function() make(data$x, data$y))
}

# The sides take turns, so that a machine's slow spells fall on both. Memory needs a process each.
on_cpu <- function() {
  peaks <- function(side) {
    as.double(system2(file.path(R.home("bin"), "Rscript"), c("bench/xgboost.R", side), TRUE))
  }
  works <- c(cpu_works("ndarray"), cpu_works("plain"))
  ms <- apply(replicate(11, vapply(works, once, double(1), before = gc)), 1, stats::median)
  names <- outer(c("predict,", "DMatrix,"), c("ms", "peak MB"), paste)
  show(names, c(ms[1:2], peaks("ndarray")), c(ms[3:4], peaks("plain")), "plain matrix")
}

on_gpu <- function(python) {
  data <- example(2e6, mx.gpu())
  file <- tempfile(fileext = ".npz")
  mx.nd.save(data, file)
  peer <- system2(python, c("bench/xgboost_peer.py", file), stdout = TRUE)
  options(mxnd.xgboost.library = peer[[1]])
  train <- function() mx.xgb.train(list(seed = 1), data$x, data$y, 100)
  model <- train()
  ours <- c(milliseconds(train, 5), milliseconds(function() mx.xgb.predict(model, data$x), 200))
  show(c("train, ms", "predict, ms"), ours, as.double(peer[-1]), "Python on CuPy")
}

show <- function(names, ours, theirs, peer) {
  print(mx.info())
  cat("\n| | mxnd |", peer, "| mxnd over that |\n| --- | --- | --- | --- |\n")
  writeLines(sprintf("| %s | %.2f | %.2f | %.2f |", names, ours, theirs, ours / theirs))
}

switch(
  args[[1]],
  cpu = on_cpu(),
  gpu = on_gpu(args[[2]]),
  cat(vapply(cpu_works(args[[1]]), peak_megabytes, double(1)), sep = "\n")
)
