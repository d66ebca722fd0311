library(mxnd)
source(system.file("hub.R", package = "mxnd"))

# For each column of token `ids`, the scores of the token that follows its first `lengths`.
distilgpt2 <- function(weights, ids, lengths) {
  p <- function(...) weights[[paste("transformer", ..., sep = ".")]]
  norm <- function(x, ...) mx.nd.LayerNorm(x, p(..., "weight"), p(..., "bias"))
  linear <- function(x, ...) {
    bias <- p(..., "bias")
    mx.nd.FullyConnected(x, t(p(..., "weight")), bias, num_hidden = length(bias), flatten = FALSE)
  }
  words <- p("wte.weight")
  x <- mx.nd.Embedding(ids, words, input_dim = ncol(words), output_dim = nrow(words))
  x <- mx.nd.broadcast.add(x, p("wpe.weight")[, seq_len(nrow(ids)), drop = FALSE])
  for (layer in paste0("h.", 0:5)) {
    y <- mx.nd.split(linear(norm(x, layer, "ln_1"), layer, "attn.c_attn"), 3, along = 1)
    y <- mx.nd.attention(y[[1]], y[[2]], y[[3]], num_heads = 12, causal = TRUE)
    x <- x + linear(y, layer, "attn.c_proj")
    y <- linear(norm(x, layer, "ln_2"), layer, "mlp.c_fc")
    y <- y / 2 * (1 + tanh(sqrt(2 / pi) * (y + 0.044715 * y^3)))
    x <- x + linear(y, layer, "mlp.c_proj")
  }
  x <- mx.nd.SequenceLast(x, lengths, use_sequence_length = TRUE, axis = 1)
  crossprod(words, norm(x, "ln_f"))
}

# The layers take the dimensions in the opposite order to PyTorch. Reversing them copies nothing.
model <- "distilbert/distilgpt2"
weights <- lapply(mx.nd.load(hub_file(model)), mx.nd.transpose)
scores <- mx.compile(function(ids, lengths) distilgpt2(weights, ids, lengths))

# Each of these words is one token. The vocabulary has a dotted G for a space.
vocabulary <- unlist(jsonlite::read_json(hub_file(model, "vocab.json")))
tokens <- chartr("\u0120\u010a", " \n", names(sort(vocabulary)))
start <- match(c("The", " best", " way", " to", " learn", " a", " language", " is"), tokens) - 1

# A token does not see those after it, so the ids can keep one size, and are compiled once.
ids <- cbind(c(start, numeric(8)))
for (known in seq(length(start), nrow(ids) - 1)) {
  ids[known + 1] <- which.max(scores(ids, known)) - 1
}
paste(tokens[ids + 1], collapse = "")
