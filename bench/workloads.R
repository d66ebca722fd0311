# Times mxnd, and base R on the CPU. Usage: Rscript workloads.R DEVICE DTYPE SIDE SECONDS
# Prints one line for each: library, workload, milliseconds.

library(mxnd)

args <- commandArgs(trailingOnly = TRUE)
ctx <- if (args[[1]] == "gpu") mx.gpu() else mx.cpu()
side <- as.integer(args[[3]])
seconds <- as.double(args[[4]])

workloads <- list(
  add = function(a, b, c) a + b,
  chain = function(a, b, c) tanh(a * b + c) * 0.5 + a / (b + 2),
  sse = function(a, b, c) sum((a - b)^2),
  transpose = function(a, b, c) if (is.mx.ndarray(a)) mx.nd.contiguous(t(a)) else t(a)
)

# The mean of a sustained loop, so that allocation and the collector count.
milliseconds <- function(work, inputs, seconds) {
  rounds <- 0
  start <- Sys.time()
  repeat {
    inputs$result <- mx.nd.wait(work(inputs$a, inputs$b, inputs$c))
    rounds <- rounds + 1
    elapsed <- as.double(Sys.time() - start, units = "secs")
    if (elapsed >= seconds) {
      return(1000 * elapsed / rounds)
    }
  }
}

report <- function(library, inputs) {
  for (name in names(workloads)) {
    # The first round compiles, on a GPU, and those after it fill the pools.
    milliseconds(workloads[[name]], inputs, 0)
    milliseconds(workloads[[name]], inputs, seconds / 4)
    cat(library, ",", name, ",", milliseconds(workloads[[name]], inputs, seconds), "\n", sep = "")
  }
}

mx.set.seed(1)
inputs <- lapply(c(a = 1, b = 2, c = 3), function(i) {
  mx.runif(c(side, side), ctx = ctx, dtype = args[[2]])
})
report("mxnd", inputs)
if (args[[1]] == "cpu") {
  report("base R", lapply(inputs, function(x) as.array(x) + 0))
}
