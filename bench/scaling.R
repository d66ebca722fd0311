# Shows the time and the memory of one fused expression at two sizes. Argument: device=cpu or gpu.

library(mxnd)
source("bench/timing.R")

ctx <- if (argument("device", "cpu") == "gpu") mx.gpu() else mx.cpu()
sizes <- c(1, 10) * if (ctx$device == "gpu") 2^25 else 16e6

figures <- vapply(sizes, FUN.VALUE = double(2), function(n) {
  inputs <- replicate(3, mx.runif(n, ctx = ctx), simplify = FALSE)
  chain <- function(a = inputs[[1]], b = inputs[[2]], c = inputs[[3]]) {
    tanh(a * b + c) * 0.5 + a / (b + 2)
  }
  gc()
  before <- mx.memory(release = TRUE)
  mx.nd.wait(chain())
  after <- mx.memory()
  # Anything that was taken on the way and given back would be in the pool.
  taken <- after$live + after$pooled - before$live - before$pooled
  c(milliseconds(chain, 2), taken / (4 * n))
})
print(mx.info())
show_table(
  values = digits(sizes),
  ms = digits(figures[1, ]),
  `memory, in results` = digits(figures[2, ])
)
