# Times mxnd and its peers one after another, and prints a table. `bench/run` sets up for this.
# Arguments, each as name=value: python, device (cpu or gpu), dtype, side (of the square matrix),
# rows (to give the sums, softmax and transpose another shape), seconds (for each loop), runs (to
# take the median of), only (a pattern for workloads), and base (whether to time base R, which is
# done once).

source("bench/timing.R")

device <- argument("device", "cpu")
side <- as.integer(argument("side", if (device == "gpu") 2^14 else 4000))
settings <- list(
  device = device,
  dtype = argument("dtype", "float32"),
  side = side,
  rows = argument("rows", side),
  seconds = argument("seconds", 1),
  only = argument("only", "."),
  base = argument("base", device == "cpu")
)

# Each side has its own process, so that neither finds the other's threads or memory in its way.
lines <- unlist(lapply(seq_len(argument("runs", 1)), function(run) {
  args <- shQuote(paste0(
    names(settings),
    "=",
    replace(settings, "base", settings$base && run == 1)
  ))
  python <- argument("python", "python3")
  c(rscript("bench/workloads.R", args), system2(python, c("-B", "bench/peers.py", args), TRUE))
}))
times <- utils::read.csv(text = lines, header = FALSE, col.names = c("library", "workload", "ms"))
copy <- stats::median(times$ms[times$library == "limit"])
times <- times[times$library != "limit", ]
ms <- tapply(times$ms, lapply(times[2:1], function(x) factor(x, unique(x))), stats::median)
peers <- ms[, !colnames(ms) %in% c("mxnd", "base"), drop = FALSE]
best <- apply(peers[sub(" without.*", "", rownames(ms)), , drop = FALSE], 1, min)

# The least memory traffic of each workload, in arrays of `side^2` values. A copy has 2.
traffic <- c(add = 3, chain = 4, sse = 2, softmax = 2, pack = 2 * 500 * 12800 / settings$side^2)
traffic[c("column sums", "row sums", "row counts")] <- 1
traffic[c("transpose", "row-major", "permute")] <- 2
share <- traffic[rownames(ms)] / 2 * copy / ms[, "mxnd"]

print(mxnd::mx.info())
cat(sprintf("%s, side %d, on the %s; ", settings$dtype, settings$side, device))
cat("a copy takes", digits(copy), "ms.\n")
show_table(
  workload = rownames(ms),
  array(digits(ms), dim(ms), dimnames(ms)),
  ratio = digits(best / ms[, "mxnd"]),
  `of limit` = ifelse(is.na(share), "", sprintf("%.0f%%", 100 * share))
)
