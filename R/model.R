#' Load and save MXNet's checkpoints
#'
#' A checkpoint is two files: the graph in `prefix-symbol.json`, and its arrays in, for example,
#' `prefix-0001.params`. `mx.model.load()` reads those of MXNet 0.7 to 1.9, from any of its
#' languages. `mx.model.save()` writes those of MXNet 1.9. Printing a model lists its layers.
#'
#' Loading checks that every operator is known, that the graph has no cycle, and that every weight
#' is there with the dims that its layer declares. The other shapes depend on the data, so
#' [predict()][predict.MXFeedForwardModel] checks them before it computes anything. An error names
#' the file and the node. Text in a file is never evaluated.
#'
#' A graph may have 250,000 nodes in 64 MiB of JSON, nested 128 deep. `Custom` and the operators in
#' MXNet's `contrib` are not known.
#'
#' @param prefix The path of the files, up to the hyphen.
#' @param iteration The number in the name of the arrays' file.
#' @param model,x A model. Plain arrays among its parameters count as float32.
#' @param ... Not used.
#' @returns `mx.model.load()` gives a list of class `MXFeedForwardModel`. It has the graph in
#'   [`symbol`][MXSymbol], and named lists of NDArrays in `arg.params` for the weights and
#'   `aux.params` for the running statistics.
#' @seealso `vignette("networks", package = "mxnd")`
#' @examples
#' model <- mx.model.load(file.path(system.file("extdata", package = "mxnd"), "iris"), 1)
#' model
#' prefix <- tempfile()
#' mx.model.save(model, prefix, 2)
#' @export
mx.model.load <- function(prefix, iteration) {
  files <- checkpoint_files(prefix, iteration)
  json <- about_file("load", files$graph, unwrap(ffi_symbol_load(charToRaw(files$graph))))
  arrays <- as_our_call(mx.nd.load(files$arrays))
  tags <- or_else(names(arrays), character(length(arrays)))
  starting <- function(start) {
    is_kept <- startsWith(tags, start)
    stats::setNames(arrays[is_kept], sub(start, "", tags[is_kept], fixed = TRUE))
  }
  model <- list(
    symbol = new_symbol(json, files$graph),
    arg.params = starting("arg:"),
    aux.params = starting("aux:")
  )
  about_file("load", files$arrays, check_model(json, arrays_of(model)))
  structure(model, class = "MXFeedForwardModel")
}

#' @rdname mx.model.load
#' @export
mx.model.save <- function(model, prefix, iteration) {
  files <- checkpoint_files(prefix, iteration)
  arrays <- arrays_of(model)
  json <- json_of(model$symbol)
  about_model(model, "save", check_model(json, arrays))
  starts <- rep(c("arg:", "aux:"), c(length(model$arg.params), length(model$aux.params)))
  as_our_call(mx.nd.save(stats::setNames(arrays, paste0(starts, names(arrays))), files$arrays))
  about_file("save", files$graph, unwrap(ffi_symbol_save(charToRaw(files$graph), json)))
  invisible()
}

#' @rdname mx.model.load
#' @export
print.MXFeedForwardModel <- function(x, ...) {
  contents <- contents_of(x$symbol)
  arrays <- arrays_of(x)
  own <- lapply(contents$variables, function(names) arrays[intersect(names, names(arrays))])
  shape <- function(array) paste(dims_of(array), collapse = "x")
  count <- function(arrays) {
    format(sum(vapply(arrays, length, 0)), big.mark = ",", scientific = FALSE)
  }
  columns <- list(
    format(c("layer", encodeString(contents$layers))),
    format(c("operator", encodeString(contents$operators))),
    format(c("parameters", vapply(own, count, "")), justify = "right"),
    c("shapes", vapply(own, function(own) toString(vapply(own, shape, "")), ""))
  )
  used <- arrays[intersect(names(arrays), unlist(contents$variables))]
  writeLines(paste0(format(x$symbol), " with ", count(used), " parameters"))
  writeLines(trimws(do.call(paste, c(columns, sep = "  ")), "right"))
  invisible(x)
}

checkpoint_files <- function(prefix, iteration, call = sys.call(sys.parent())) {
  prefix <- as_path(prefix, "prefix", call)
  iteration <- as_whole(iteration, "iteration", 0L, call = call)
  list(
    graph = paste0(prefix, "-symbol.json"),
    arrays = sprintf("%s-%04d.params", prefix, iteration)
  )
}

# The weights and then the running statistics of `model`, as one named list of NDArrays.
arrays_of <- function(model, call = sys.call(sys.parent())) {
  is_named <- function(x) {
    length(x) == 0 ||
      (is.list(x) && !is.null(names(x)) && all(nzchar(names(x), keepNA = TRUE) %in% TRUE))
  }
  is_graph <- function(x) {
    inherits(x, "MXSymbol") && is.character(x) && is.environment(attr(x, "cache"))
  }
  if (!is.list(model) || !is_graph(model[["symbol"]])) {
    abort("argument", "`model` must be a model from `mx.model.load()`.", "model", call)
  }
  arrays <- c(list(), model$arg.params, model$aux.params)
  if (!is_named(model$arg.params) || !is_named(model$aux.params) || anyDuplicated(names(arrays))) {
    message <- "The `arg.params` and `aux.params` of `model` must be lists with distinct names."
    abort("argument", message, "model", call)
  }
  as_our_call(lapply(arrays, function(x) if (is_ours(x)) x else mx.nd.array(x)), call)
}

# Names that are not text cannot be those of a graph's variables.
names_for_graph <- function(arrays) {
  iconv(enc2utf8(as.character(names(arrays))), "UTF-8", "UTF-8", sub = "byte")
}

check_model <- function(json, arrays) {
  unwrap(ffi_model_check(json, names_for_graph(arrays), arrays))
}

# Evaluates `expr`. An mxnd error from it gets the prefix `start`, and is attributed to `call`.
as_our_call <- function(expr, call = sys.call(sys.parent()), start = "") {
  force(call)
  withCallingHandlers(expr, mxnd_error = function(cnd) {
    cnd[c("message", "call")] <- list(paste0(start, cnd$message), call)
    stop(cnd)
  })
}

about_model <- function(model, verb, expr, call = sys.call(sys.parent())) {
  file <- encodeString(toString(attr(model$symbol, "file")), quote = "\"")
  as_our_call(expr, call, paste0("Cannot ", verb, " the model from ", file, ". "))
}
