# Times mx.auto() beside both fixed devices, from plain R arrays to a plain R result.
# Arguments, each as name=value: smallest and largest (powers of two), seconds (for each loop).

library(mxnd)
source("bench/timing.R")

works <- list(
  operator = function(a, b, c) a + 1,
  chain = function(a, b, c) tanh(a * b + c) * 0.5 + a / (b + 2),
  loop = function(a, b, c) {
    for (step in 1:50) {
      a <- tanh(a * 0.9 + mean(a))
    }
    a
  }
)
contexts <- list(cpu = mx.cpu(), gpu = mx.gpu(), auto = mx.auto())
powers <- seq(argument("smallest", 10), argument("largest", 28), by = 2)

cells <- t(vapply(powers, FUN.VALUE = character(3), function(power) {
  x <- as.array(mx.runif(2^power, ctx = mx.cpu(), dtype = "float64"))
  vapply(works, FUN.VALUE = "", function(work) {
    time <- function(ctx) {
      # Arguments are lazy, so only those that are used get converted.
      once <- function() {
        as.array(work(mx.nd.array(x, ctx), mx.nd.array(x, ctx), mx.nd.array(x, ctx)))
      }
      gc()
      milliseconds(once, argument("seconds", 0.2), identity, warm_rounds = 1)
    }
    # Whichever goes first fills the pools for the others, so each has two turns.
    ms <- pmin(vapply(contexts, time, 0), vapply(contexts, time, 0))
    sprintf("%s, %s: %.2f", digits(ms[["cpu"]]), digits(ms[["gpu"]]), ms[["auto"]] / min(ms[1:2]))
  })
}))
print(mx.info())
cat("Milliseconds on the CPU and on the GPU, and then mx.auto()'s time over the lesser.\n")
show_table(values = paste0("2^", powers), cells)
