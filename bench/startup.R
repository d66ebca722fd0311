# Times what comes before a GPU's steady state: transfers, and compiling a new expression.
# The argument python=PATH names a Python with PyTorch for CUDA.

library(mxnd)
source("bench/timing.R")

# Otherwise the driver finds the kernels of an earlier run on disk.
Sys.setenv(CUDA_CACHE_DISABLE = 1)
peer <- as.double(system2(argument("python", "python3"), c("-B", "bench/startup_peer.py"), TRUE))

doubles <- as.array(mx.runif(2^26, ctx = mx.cpu(), dtype = "float64")) + 0
x <- mx.nd.array(doubles, mx.gpu())
up <- milliseconds(function() mx.nd.array(doubles, mx.gpu()), 1)
down <- milliseconds(function() as.array(x), 1, identity)

inputs <- replicate(3, mx.runif(2^28, ctx = mx.gpu()), simplify = FALSE)
chain <- function(a = inputs[[1]], b = inputs[[2]], c = inputs[[3]]) {
  tanh(a * b + c) * 0.5 + a / (b + 2)
}
start <- now()
result <- mx.nd.wait(chain())
first <- 1000 * (now() - start)
ours <- c(up, down, first, milliseconds(chain, 1))

print(mx.info())
show_table(
  step = c("doubles to the GPU", "and back", "first chain", "later chains"),
  mxnd = digits(ours),
  PyTorch = digits(peer),
  ratio = digits(peer / ours)
)
