# Times the search in vignette("large") beside NumPy's, over a million embeddings of 384 floats.
# Usage: Rscript bench/networks/search.R PYTHON
library(mxnd)
lines <- readLines("vignettes/large.Rmd")
first <- match("```{r nearest}", lines) + 1
last <- first + match("```", lines[-seq_len(first)]) - 1
nearest <- eval(parse(text = lines[first:last]))
source("bench/networks/common.R")

folder <- tempfile()
dir.create(folder)
peer <- system2(commandArgs(TRUE)[[1]], c("-B", "bench/networks/search.py", folder), stdout = TRUE)
embeddings <- mx.nd.load(file.path(folder, "embeddings.npy"))[[1]]
for (line in strsplit(peer, " ")) {
  saved <- mx.nd.load(file.path(folder, paste0(line[[1]], ".npz")))
  search <- function() nearest(embeddings, saved$queries)
  ms <- median_ms(search, 2)
  form <- "%s queries: NumPy %s ms, mxnd %.0f ms, ratio %.2f, %.0f%% of the rows agree\n"
  agreeing <- 100 * mean(search() == as.array(saved$nearest) + 1)
  cat(sprintf(form, line[[1]], line[[2]], ms, as.double(line[[2]]) / ms, agreeing))
}
