#' The graph of an MXNet model
#'
#' The `symbol` of a model from [mx.model.load()] lists its layers and how they are joined. To get
#' the values of an inner layer, put that layer's graph in its place and call
#' [predict()][predict.MXFeedForwardModel] with `allow.extra.params = TRUE`.
#'
#' | member | what it gives |
#' | --- | --- |
#' | `$arguments` | The names of the data, the weights and the labels. |
#' | `$auxiliary.states` | The names of the running statistics. |
#' | `$outputs` | The names of the outputs. |
#' | `$get.internals()` | The same graph with every variable and layer for an output. |
#' | `$get.output(i)`, `[[i]]` | The graph of one output, by its name or its position from 1. |
#' | `$as.json()` | The graph as text, in the format of MXNet 1.9. |
#'
#' @param x A graph.
#' @param name One of the members above.
#' @param i The name or the position of an output.
#' @param ... Not used.
#' @returns As the table says. A graph has the class `MXSymbol`.
#' @examples
#' model <- mx.model.load(file.path(system.file("extdata", package = "mxnd"), "iris"), 1)
#' inner <- model$symbol$get.internals()
#' inner$outputs
#' model$symbol <- inner[["hidden_output"]]
#' predict(model, iris[1:2, 1:4], allow.extra.params = TRUE)
#' @name MXSymbol
NULL

# `file` is for messages. Saved models have this form, so it must stay readable.
new_symbol <- function(json, file) {
  structure(json, file = file, cache = new.env(parent = emptyenv()), class = "MXSymbol")
}

json_of <- function(symbol) {
  enc2utf8(as.vector(unclass(symbol), "character"))
}

# An environment for what has been worked out from `symbol`. It is behind a weak reference, so that
# it lasts as long as the graph does, and is not saved with it.
cache_for <- function(symbol) {
  holder <- attr(symbol, "cache")
  if (is.null(ffi_weak_value(holder$reference))) {
    holder$reference <- ffi_weak_reference(holder, new.env(parent = emptyenv()))
  }
  ffi_weak_value(holder$reference)
}

contents_of <- function(symbol, call = sys.call(sys.parent())) {
  cache <- cache_for(symbol)
  cache$contents <- or_else(cache$contents, unwrap(ffi_symbol_contents(json_of(symbol)), call))
  cache$contents
}

part_of <- function(symbol, place, call = sys.call(sys.parent())) {
  new_symbol(unwrap(ffi_symbol_part(json_of(symbol), place), call), attr(symbol, "file"))
}

symbol_members <- c(
  "arguments",
  "auxiliary.states",
  "outputs",
  "get.internals",
  "get.output",
  "as.json"
)

#' @rdname MXSymbol
#' @export
`$.MXSymbol` <- function(x, name) {
  switch(
    as_choice(name, symbol_members, "name"),
    get.internals = function() part_of(x, 0L),
    get.output = function(i) x[[i]],
    as.json = function() json_of(x),
    auxiliary.states = contents_of(x)$states,
    contents_of(x)[[name]]
  )
}

#' @rdname MXSymbol
#' @export
`[[.MXSymbol` <- function(x, i) {
  outputs <- contents_of(x)$outputs
  if (is.character(i) && length(i) == 1) {
    if (!i %in% outputs) {
      form <- "The graph has no output %s. `$outputs` lists those that it has."
      abort("index", sprintf(form, encodeString(i, quote = "\"")), "i")
    }
    i <- base::match(i, outputs)
  }
  part_of(x, as_whole(i, "i", 1L, length(outputs)))
}

#' @exportS3Method utils::.DollarNames
.DollarNames.MXSymbol <- function(x, pattern = "") {
  grep(pattern, symbol_members, value = TRUE)
}

#' @export
format.MXSymbol <- function(x, ...) {
  contents <- contents_of(x)
  count <- length(contents$layers)
  outputs <- toString(encodeString(contents$outputs), 60)
  sprintf("<MXNet graph of %d %s, giving %s>", count, ngettext(count, "layer", "layers"), outputs)
}

#' @rdname MXSymbol
#' @export
print.MXSymbol <- function(x, ...) {
  writeLines(format(x))
  invisible(x)
}

#' @exportS3Method utils::str
str.MXSymbol <- function(object, ...) {
  cat(" ", format(object), "\n", sep = "")
}
