# Usage: Rscript run.R FOLDER WHO N [PROGRAM...]
# Prints "who program n ms checksum first" for each program in FOLDER/programs.R. The last is the
# time of the very first step in ms, which includes compiling it.
args <- commandArgs(trailingOnly = TRUE)
peers <- c("base", "mxnd-cpu", "mxnd-gpu", "mxnd-compiled-cpu", "mxnd-compiled-gpu")
if (length(args) < 3 || !args[2] %in% peers) {
  stop("usage: run.R FOLDER WHO N [PROGRAM...], where WHO is one of ", toString(peers))
}
who <- args[2]
n <- as.numeric(args[3])
here <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
source(file.path(here, "common.R"))
source(file.path(args[1], "programs.R"))

wrap <- identity
if (who != "base") {
  library(mxnd)
  ctx <- if (endsWith(who, "gpu")) mx.gpu() else mx.cpu()
  wrap <- function(x) mx.nd.wait(as.mx.ndarray(x, ctx))
}

measure <- function(program) {
  inputs <- lapply(program$make(n), wrap)
  step <- program[["step"]]
  if (grepl("compiled", who) && !is.null(step)) {
    step <- mx.compile(step)
  }
  steps <- program$steps(n)
  repeats <- if (is.null(step)) steps else 1
  first <- NA
  loop <- function(state) {
    left <- steps - is.na(first)
    if (is.na(first)) {
      start <- Sys.time()
      state <- step(state)
      first <<- difftime(Sys.time(), start, units = "secs")
    }
    for (i in seq_len(left)) {
      state <- step(state)
    }
    state
  }
  seconds <- numeric(4)
  for (trial in 1:4) {
    gc()
    start <- Sys.time()
    for (i in seq_len(repeats)) {
      results <- lapply(program$run(inputs, loop), as.vector)
    }
    seconds[trial] <- difftime(Sys.time(), start, units = "secs")
  }
  check <- checksum(results) # nolint: object_usage_linter.
  sprintf("%.2f %.12f %.1f", 1000 * median(seconds[-1]), check, 1000 * as.double(first))
}

failure <- function(error) paste("NA NA NA", gsub("\\s+", " ", conditionMessage(error)))
chosen <- if (length(args) > 3) match.arg(args[-(1:3)], names(programs), TRUE) else names(programs)
for (name in chosen) {
  outcome <- tryCatch(measure(programs[[name]]), error = failure)
  writeLines(sprintf("%s %s %.0f %s", who, name, n, outcome))
}
