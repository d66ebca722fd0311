library(mxnd)
source(system.file("hub.R", package = "mxnd"))

# An embedding of length 1 for each column of token `ids`, whose first `lengths` are not padding.
minilm <- function(weights, ids, lengths) {
  p <- function(...) weights[[paste(..., sep = ".")]]
  norm <- function(x, ...) {
    mx.nd.LayerNorm(x, p(..., "LayerNorm.weight"), p(..., "LayerNorm.bias"), eps = 1e-12)
  }
  linear <- function(x, ...) {
    bias <- p(..., "bias")
    mx.nd.FullyConnected(x, p(..., "weight"), bias, num_hidden = length(bias), flatten = FALSE)
  }
  words <- p("embeddings.word_embeddings.weight")
  places <- p("embeddings.position_embeddings.weight")[, seq_len(nrow(ids)), drop = FALSE]
  places <- places + p("embeddings.token_type_embeddings.weight")[, 1]
  x <- mx.nd.Embedding(ids, words, input_dim = ncol(words), output_dim = nrow(words))
  x <- norm(mx.nd.broadcast.add(x, places), "embeddings")
  for (layer in paste0("encoder.layer.", 0:5)) {
    own <- function(name) linear(x, layer, "attention.self", name)
    y <- mx.nd.attention(own("query"), own("key"), own("value"), num_heads = 12, length = lengths)
    x <- norm(x + linear(y, layer, "attention.output.dense"), layer, "attention.output")
    y <- mx.nd.LeakyReLU(linear(x, layer, "intermediate.dense"), act_type = "gelu")
    x <- norm(x + linear(y, layer, "output.dense"), layer, "output")
  }
  x <- mx.nd.SequenceMask(x, lengths, use_sequence_length = TRUE, axis = 1)
  mx.nd.L2Normalization(mx.nd.sum(x, along = 2))
}

# The layers take the dimensions in the opposite order to PyTorch. Reversing them copies nothing.
model <- "sentence-transformers/all-MiniLM-L6-v2"
weights <- lapply(mx.nd.load(hub_file(model)), mx.nd.transpose)
embed_ids <- mx.compile(function(ids, lengths) minilm(weights, ids, lengths))

# Each of these words is one token. Other text needs the model's own tokeniser.
sentences <- c("a cat sleeps on the sofa", "the kitten is asleep", "stock prices fell today")
vocabulary <- readLines(hub_file(model, "vocab.txt"), encoding = "UTF-8")
tokens <- strsplit(paste("[CLS]", tolower(sentences), "[SEP]"), " +")
unknown <- setdiff(unlist(tokens), vocabulary)
if (length(unknown) > 0) {
  stop("These words are not single tokens: ", toString(unknown))
}
padded <- function(own) c(match(own, vocabulary) - 1, numeric(max(lengths(tokens)) - length(own)))
embeddings <- embed_ids(sapply(tokens, padded), lengths(tokens))
round(as.array(crossprod(embeddings)), 2)
