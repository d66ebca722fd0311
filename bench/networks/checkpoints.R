# Usage: Rscript checkpoints.R FOLDER SECONDS, after checkpoints.py.
# Prints the time of predict() for each checkpoint, and its error against MXNet.
library(mxnd)
args <- commandArgs(trailingOnly = TRUE)
source(file.path(
  dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))),
  "common.R"
))

for (file in list.files(args[1], "[.]data$")) {
  parts <- strsplit(sub("[.]data$", "", file), "-")[[1]]
  model <- mx.model.load(file.path(args[1], parts[1]), 1)
  saved <- mx.nd.load(file.path(args[1], file))
  call <- function() predict(model, saved$X, mx.cpu(), as.integer(parts[2]), "colmajor")
  error <- largest_error(call(), saved$result)
  writeLines(sprintf(
    "mxnd %s %s %.3f %.1e",
    parts[1],
    parts[2],
    median_ms(call, as.double(args[2])),
    error
  ))
}
