# The main job on data that ships with R: convert, slice into batches, compute, pack, and compare
# with base R.

library(mxnd)

# Standardises a batch and squashes its outliers. The same code runs on both kinds of array.
squash <- function(batch, centre, spread) {
  z <- (batch - centre) / spread
  tanh(z) * 0.5 + z / (abs(z) + 2)
}

batch_ends <- function(data, count = 8) {
  round(seq(0, ncol(data), length.out = count + 1))
}

with_mxnd <- function(data) {
  x <- mx.nd.array(data)
  centre <- mean(x)
  spread <- sqrt(mean((x - centre)^2))
  ends <- batch_ends(data)
  packer <- mx.nd.arraypacker()
  for (i in seq_along(ends[-1])) {
    packer$push(squash(mx.nd.slice(x, ends[[i]], ends[[i + 1]]), centre, spread))
  }
  # Row-major, as a model runtime or C library would want it.
  mx.nd.wait(mx.nd.contiguous(packer$get.nd(), "row"))
}

with_base_r <- function(data) {
  centre <- mean(data)
  spread <- sqrt(mean((data - centre)^2))
  ends <- batch_ends(data)
  batches <- lapply(seq_along(ends[-1]), function(i) {
    squash(data[, (ends[[i]] + 1):ends[[i + 1]], drop = FALSE], centre, spread)
  })
  # Base R has only one layout, so row-major memory means the transpose.
  t(do.call(cbind, batches))
}

# The result, and the median time of a few runs after one to warm up.
timed <- function(job, data) {
  result <- job(data)
  seconds <- replicate(3, {
    start <- Sys.time()
    job(data)
    as.double(Sys.time() - start, units = "secs")
  })
  list(result = result, ms = 1000 * stats::median(seconds))
}

compare <- function(name, data) {
  ours <- timed(with_mxnd, data)
  base <- timed(with_base_r, data)
  difference <- max(abs(as.array(ours$result) - t(base$result)))
  stopifnot(difference < 1e-5)
  data.frame(
    data = name,
    dims = paste(dim(data), collapse = " x "),
    "ran on" = format(ctx(ours$result)),
    "mxnd ms" = round(ours$ms, 2),
    "base R ms" = round(base$ms, 2),
    ratio = round(base$ms / ours$ms, 1),
    difference = signif(difference, 2),
    check.names = FALSE
  )
}

tiled <- function(data, dims) {
  data[rep_len(seq_len(nrow(data)), dims[[1]]), rep_len(seq_len(ncol(data)), dims[[2]])]
}

# One column for each trading day.
stocks <- t(as.array(as.mx.ndarray(EuStockMarkets)))
sets <- list(
  volcano = volcano,
  EuStockMarkets = stocks,
  "volcano, tiled" = tiled(volcano, c(4000, 4000)),
  "EuStockMarkets, tiled" = tiled(stocks, c(4, 4e6))
)

print(mx.info())
cat("\nWhat one batch does:\n")
print(mx.nd.explain(squash(mx.nd.slice(mx.nd.array(volcano), 0, 8), 130, 26)))
cat("\nConvert, slice, compute, pack and make row-major (mxnd in float32, base R in double):\n")
options(width = 100)
print(do.call(rbind, unname(Map(compare, names(sets), sets))), row.names = FALSE)
cat("\nEvery result agrees with base R. Small arrays gain nothing: each call has a fixed cost.\n")
