# Times single calls on a 4 x 4 array, as multiples of an S3 operator that does nothing.
# Usage: Rscript bench/calls.R [rounds=20000]

library(mxnd)
source("bench/timing.R")

`+.nothing` <- function(e1, e2) e1
values <- list(
  idle = structure(matrix(1:16 + 0, 4), class = "nothing"),
  x = as.mx.ndarray(matrix(1:16 + 0, 4), mx.cpu()),
  v = as.mx.ndarray(1:4 + 0, mx.cpu())
)
values$mask <- mx.nd.wait(values$x > 3)

cheapest <- alist(x + x, x * 2, exp(x), sum(x), x[3], x[2, 3], x[[3]])
cheap <- alist(
  x[, 2], x[2:3, ], x[2, 3] <- 1, t(x), x %*% x, colSums(x), rowMeans(x), mean(x),
  ifelse(mask, x, 0), cbind(x, x), sweep(x, 2, v), mx.nd.relu(x), mx.nd.sum(x, along = 1)
)

# A sustained loop, so that R's collector counts.
microseconds <- function(call, rounds) {
  loop <- as.function(
    list(bquote(
      for (round in seq_len(.(rounds))) {
        .(call)
      }
    )),
    list2env(values)
  )
  loop <- compiler::cmpfun(loop)
  gc()
  start <- now() # nolint: object_usage_linter.
  loop()
  1e6 * (now() - start) / rounds # nolint: object_usage_linter.
}

# The machine's speed drifts, so each call is timed straight after the operator that does nothing.
measure <- function(call, rounds) {
  times <- replicate(7, c(microseconds(quote(idle + idle), rounds), microseconds(call, rounds)))
  c(stats::median(times[2, ]), stats::median(times[2, ] / times[1, ]))
}

calls <- c(cheapest, cheap)
results <- vapply(calls, measure, numeric(2), rounds = argument("rounds", 20000))
show_table(
  call = sprintf("`%s`", vapply(calls, deparse1, "")),
  microseconds = digits(results[1, ]),
  multiple = digits(results[2, ]),
  target = rep(c(3, 6), c(length(cheapest), length(cheap)))
)
