# Times mxnd and its peers one after another, and prints a Markdown table. `bench/run` sets up
# for this. Usage: Rscript bench/compare.R PYTHON [cpu|gpu] [float32|float64]

args <- commandArgs(trailingOnly = TRUE)
device <- if ("gpu" %in% args) "gpu" else "cpu"
dtype <- if ("float64" %in% args) "float64" else "float32"
side <- if (device == "gpu") 2^14 else 4000
seconds <- 2

# Each library has its own process, so that none finds another's threads or memory in its way.
run <- function(command, script) {
  lines <- system2(command, c(script, device, dtype, side, seconds), stdout = TRUE)
  stopifnot(is.null(attr(lines, "status")))
  utils::read.csv(text = lines, header = FALSE, col.names = c("library", "workload", "ms"))
}
times <- rbind(
  run(file.path(R.home("bin"), "Rscript"), "bench/workloads.R"),
  run(args[[1]], "bench/peers.py")
)

copy <- times$ms[times$library == "limit"]
times <- times[times$library != "limit", ]
ms <- tapply(times$ms, lapply(times[2:1], function(x) factor(x, unique(x))), identity)
ratios <- ms[, -1] / ms[, "mxnd"]
cells <- cbind(
  sprintf("%.2f", ms[, "mxnd"]),
  matrix(sprintf("%.2f (%.1fx)", ms[, -1], ratios), nrow(ms))
)

print(mxnd::mx.info())
cat(sprintf(
  "\n%s, %d x %d, on the %s. Milliseconds, and that time over mxnd's.\n",
  dtype,
  side,
  side,
  device
))
cat(sprintf("A copy into memory that is already there takes %.2f ms.\n\n", copy))
rows <- rbind(c("workload", colnames(ms)), "---", cbind(rownames(ms), cells))
writeLines(paste("|", apply(rows, 1, paste, collapse = " | "), "|"))
