# Usage: Rscript training.R FOLDER DEVICE, after training.py with the same.
# Trains a small convolutional network three times. Prints the median time, which includes
# compiling and testing, and the mean accuracy on the digits that were held out.
library(mxnd)
args <- commandArgs(trailingOnly = TRUE)
ctx <- if (args[2] == "cpu") mx.cpu() else mx.gpu()
saved <- lapply(mx.nd.load(file.path(args[1], "training.npz")), function(x) {
  mx.nd.copyto(mx.nd.transpose(x), ctx)
})
order <- as.array(saved$order) + 1
held_out <- -seq_len(max(order))

network <- function(w, moving, x) {
  for (k in c(0, 4)) {
    own <- function(all, layer, name) all[[paste(k + layer, name, sep = ".")]]
    kernel <- own(w, 0, "weight")
    x <- mx.nd.Convolution(x, kernel, kernel = c(5, 5), num_filter = dim(kernel)[4], no_bias = TRUE)
    x <- mx.nd.BatchNorm(
      x,
      own(w, 1, "weight"),
      own(w, 1, "bias"),
      own(moving, 1, "running_mean"),
      own(moving, 1, "running_var"),
      eps = 1e-5,
      fix_gamma = FALSE
    )
    x <- mx.nd.Pooling(mx.nd.relu(x), kernel = c(2, 2), stride = c(2, 2))
  }
  mx.nd.FullyConnected(mx.nd.Dropout(x, p = 0.25), w$`10.weight`, w$`10.bias`, num_hidden = 10)
}

train <- function() {
  w <- lapply(saved[grep("weight|bias", names(saved))], mx.nd.copyto, ctx)
  moving <- lapply(saved[grep("running", names(saved))], mx.nd.copyto, ctx)
  means <- lapply(w, mx.nd.zeros.like)
  variances <- lapply(w, mx.nd.zeros.like)
  loss <- function(w, x, y) mx.nd.softmax.cross.entropy(network(w, moving, x), y) / length(y)
  step <- mx.compile(function(batch, t) {
    g <- mx.grad(loss)(w, saved$images[, , , batch, drop = FALSE], saved$labels[batch])
    rate <- 0.002 * sqrt(1 - 0.999^t) / (1 - 0.9^t)
    for (k in seq_along(w)) {
      mx.nd.adam.update(w[[k]], g[[k]], means[[k]], variances[[k]], lr = rate, out = w[[k]])
    }
  })
  for (t in seq_len(ncol(order))) {
    step(order[, t], t)
  }
  scores <- network(w, moving, saved$images[, , , held_out, drop = FALSE])
  mean(mx.nd.argmax(scores, along = 1) == saved$labels[held_out])
}

set.seed(1)
runs <- replicate(3, c(system.time(accuracy <- train())[["elapsed"]], accuracy))
writeLines(sprintf(
  "mxnd training %d %.0f %.4f",
  nrow(order),
  1000 * median(runs[1, ]),
  mean(runs[2, ])
))
