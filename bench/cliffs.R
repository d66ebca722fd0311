# Times every function of base, stats, matrixStats and collapse on NDArrays and on the same plain
# values, and lists the calls that take over three times as long, plus 3 ms.
# Usage: Rscript bench/cliffs.R [LENGTH] [PACKAGE...], from the package's folder.

library(mxnd)
walk <- new.env(parent = asNamespace("mxnd"))
sys.source("tests/testthat/helper-walk.R", walk)

args <- commandArgs(trailingOnly = TRUE)
inputs <- walk$walk_inputs(if (length(args) > 0) as.integer(args[[1]]) else 1000)
packages <- if (length(args) > 1) args[-1] else c("base", "stats", "matrixStats", "collapse")

grDevices::pdf(NULL)

is_cliff <- function(plain, ours) ours > 3 * plain + 0.003

# The seconds on plain values and on NDArrays, or NULL if the function does not take this call.
time_call <- function(f, form) {
  plain <- walk$walk_once(f, form, inputs, walk$fresh_copy)
  if (inherits(plain$value, "error")) {
    return(NULL)
  }
  # A collection or R's compiler can spoil any one try, so a slow call is tried three times.
  ours <- Inf
  for (try in 1:3) {
    if (is_cliff(plain$seconds, ours)) {
      ours <- min(ours, walk$walk_once(f, form, inputs, as.mx.ndarray)$seconds)
    }
  }
  c(plain = plain$seconds, ours = ours)
}

for (package in packages) {
  times <- list()
  withr::with_output_sink(nullfile(), {
    for (name in walk$walked_functions(package)) {
      # With a matrix for their groups, the pairwise tests would take minutes on plain values.
      forms <- if (startsWith(name, "pairwise")) {
        alist(f(v, group), f(v, w))
      } else {
        walk$forms_for(name)
      }
      for (form in forms) {
        label <- paste0(name, sub("^f", "", deparse1(form)))
        times[[label]] <- time_call(getExportedValue(package, name), form)
      }
    }
  })
  times <- do.call(rbind, times)
  slow <- times[is_cliff(times[, "plain"], times[, "ours"]), , drop = FALSE]
  cat(sprintf("%s: %d of %d calls are slower than that\n", package, nrow(slow), nrow(times)))
  cat(sprintf("  %-32s %7.1f ms, plain %.1f\n", rownames(slow), 1e3 * slow[, 2], 1e3 * slow[, 1]))
}
