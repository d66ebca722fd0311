# Times six base R scripts on plain arrays and on NDArrays, and prints a Markdown table.
# Usage: Rscript bench/jobs.R [cpu|gpu] [SIZE]

library(mxnd)
script <- new.env()
sys.source("tests/testthat/helper-jobs.R", script)

args <- commandArgs(trailingOnly = TRUE)
ctx <- if ("gpu" %in% args) mx.gpu() else mx.cpu()
size <- c(as.double(grep("^[0-9.]+$", args, value = TRUE)), 1)[[1]]

seconds <- function(expr) {
  system.time(expr)[["elapsed"]]
}

# From plain inputs to plain results, so transfers count.
on_ndarrays <- function(job, inputs) {
  results <- do.call(job$run, lapply(inputs, as.mx.ndarray, ctx))
  lapply(results, function(x) if (is.mx.ndarray(x)) as.array(x) else x)
}

print(mx.info())
cat(
  "\n| job | base R, s | mxnd, s | ratio | first run, s | fallbacks, MB |\n",
  strrep("| --- ", 6),
  "|\n",
  sep = ""
)
for (name in names(script$jobs)) {
  job <- script$jobs[[name]]
  set.seed(1)
  inputs <- job$inputs(size)
  base <- seconds(want <- do.call(job$run, inputs))
  copied <- mx.memory()$fallback
  first <- seconds(got <- on_ndarrays(job, inputs))
  copied <- mx.memory()$fallback - copied
  stopifnot(all.equal(got, want, tolerance = 1e-10))
  ours <- stats::median(replicate(3, seconds(on_ndarrays(job, inputs))))
  cat(sprintf(
    "| %s | %.2f | %.3f | %.1f | %.3f | %.1f |\n",
    name,
    base,
    ours,
    base / ours,
    first,
    copied / 1e6
  ))
}
