# Usage: Rscript networks.R FOLDER DEVICE WEIGHTS SECONDS BATCH..., after networks.py with the same.
# Prints the time of each compiled network, up to plain results, and its error against PyTorch.
library(mxnd)
args <- commandArgs(trailingOnly = TRUE)
source(file.path(
  dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))),
  "common.R"
))
ctx <- if (args[2] == "cpu") mx.cpu() else mx.gpu()

for (name in names(models)) {
  file <- file.path(args[3], models[[name]], "model.safetensors")
  weights <- load_reversed(
    if (args[3] == "random") file.path(args[1], paste0(name, ".npz")) else file,
    ctx
  )
  network <- demo_network(name)
  compiled <- mx.compile(function(...) network(weights, ...))
  for (batch in args[-(1:4)]) {
    saved <- load_reversed(file.path(args[1], sprintf("%s-%s.npz", name, batch)), ctx)
    call <- function() as.array(do.call(compiled, saved[names(saved) != "result"]))
    error <- largest_error(call(), saved$result)
    writeLines(sprintf(
      "mxnd %s %s %.3f %.1e",
      name,
      batch,
      median_ms(call, as.double(args[4])),
      error
    ))
  }
}
