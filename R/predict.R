#' Predict with an MXNet model
#'
#' Runs a model on its examples, a batch at a time, so that memory does not grow with their number.
#' The graph is compiled once for each size of batch, and the model keeps its last two plans for
#' later calls. Work that takes more than two seconds reports its progress.
#'
#' The data goes to the variable `data`, or else to the first that has no array. Any other variable
#' without one, such as the first state of a recurrent layer, is zeros. A graph that draws random
#' numbers outside training is refused.
#'
#' @param object A model from [mx.model.load()].
#' @param X The examples: a plain array, an NDArray or a data frame of numbers.
#' @param ctx The [context][mx.cpu] to work in. `NULL` means the default.
#' @param array.batch.size The most examples to work on at once.
#' @param array.layout `"colmajor"` has the examples along the last dimension of `X`, and
#'   `"rowmajor"` is a matrix with one in each row. For a matrix, `"auto"` takes whichever fits the
#'   weights, and is an error if both do.
#' @param allow.extra.params Whether the model may have weights that its graph does not use, as it
#'   does when that is [the graph of an inner layer][MXSymbol].
#' @param ... Not used.
#' @returns The first output, as a plain array with the examples along its last dimension.
#' @examples
#' model <- mx.model.load(file.path(system.file("extdata", package = "mxnd"), "iris"), 1)
#' chances <- predict(model, iris[1:4])
#' table(predicted = levels(iris$Species)[max.col(t(chances))], iris$Species)
#' @exportS3Method stats::predict
predict.MXFeedForwardModel <- function(
  object,
  X, # nolint: object_name_linter.
  ctx = NULL,
  array.batch.size = 128,
  array.layout = "auto",
  allow.extra.params = FALSE,
  ...
) {
  if (missing(X) || ...length() > 0) {
    abort("argument", "The examples must be given as `X`, with no arguments but those in the help.")
  }
  data <- as_examples(as_input(X, "X"))
  size <- as_whole(array.batch.size, "array.batch.size", 1L)
  layout <- as_choice(array.layout, c("auto", "colmajor", "rowmajor"), "array.layout")
  planner <- new_planner(object, ctx, as_flag(allow.extra.params, "allow.extra.params"))
  by_row <- is_by_row(data, layout, planner, size)
  count <- count_examples(data, by_row)
  starts <- seq(1, count, by = size)
  progress <- new_progress(length(starts), TRUE, unit = "batches")
  on.exit(progress$close())
  runner <- function(start) planner(examples_from(data, by_row, start, size))
  run <- runner(1)
  run_last <- if (count > size && count %% size > 0) {
    # A graph may have the size of its batch written into it.
    tryCatch(runner(starts[[length(starts)]]), mxnd_error_shape = function(cnd) padding(run, size))
  }
  parts <- vector("list", length(starts))
  for (k in seq_along(starts)) {
    own <- if (k == length(starts)) or_else(run_last, run) else run
    parts[[k]] <- own(examples_from(data, by_row, starts[[k]], size))
    progress$show(k)
  }
  joined_batches(parts, size)
}

as_examples <- function(x, call = sys.call(sys.parent())) {
  if (!is_numbers(x) || length(x) == 0) {
    abort("argument", "`X` must be an array of numbers with at least one example.", "X", call)
  }
  x
}

count_examples <- function(data, by_row) {
  dims <- dims_of(data)
  dims[[if (by_row) 1 else length(dims)]]
}

# Up to `size` examples from number `start` on, along the last dimension.
examples_from <- function(data, by_row, start, size) {
  end <- min(start + size - 1, count_examples(data, by_row))
  if (by_row) {
    return(t(data[start:end, , drop = FALSE]))
  }
  each <- utils::head(dims_of(data), -1)
  `dim<-`(data[((start - 1) * prod(each) + 1):(end * prod(each))], c(each, end - start + 1))
}

# A function that checks and compiles `model` for a batch, and gives one that runs such batches.
new_planner <- function(model, ctx, allows_extra, call = sys.call(sys.parent())) {
  force(call)
  arrays <- arrays_of(model, call)
  contents <- contents_of(model$symbol, call)
  extra <- setdiff(names(model$arg.params), c(contents$arguments, contents$states))
  if (length(extra) > 0 && !allows_extra) {
    form <- "The graph does not use %s. If that is as meant, pass `allow.extra.params = TRUE`."
    shown <- toString(encodeString(extra, quote = "\""), 200)
    about_model(model, "run", abort("argument", sprintf(form, shown), "allow.extra.params"), call)
  }
  is_wide <- length(arrays) > 0 && mx.nd.dtype(arrays[[1]]) == "float64"
  ctx <- or_else(ctx, mx.ctx.default())
  as_batch <- function(x) {
    as_our_call(mx.nd.array(x, ctx, if (is_wide) "float64" else "float32"), call)
  }
  function(examples) {
    cache <- cache_for(model$symbol)
    batch <- as_batch(examples)
    key <- paste(c(dim(batch), format(ctx)), collapse = " ")
    names <- names_for_graph(arrays)
    plan <- ffi_model_plan(json_of(model$symbol), names, arrays, batch, cache$recent[[key]])
    plan <- about_model(model, "run", unwrap(plan), call)
    others <- cache$recent[names(cache$recent) != key]
    cache$recent <- c(stats::setNames(list(plan), key), utils::head(others, 1))
    function(examples) {
      batch <- as_batch(examples)
      about_model(model, "run", as.array(unwrap(ffi_model_run(plan, batch))), call)
    }
  }
}

is_by_row <- function(data, layout, planner, size, call = sys.call(sys.parent())) {
  is_matrix <- length(dim(data)) == 2
  if (layout == "rowmajor" && !is_matrix) {
    abort("shape", "`X` must be a matrix for `array.layout = \"rowmajor\"`.", "X", call)
  }
  if (layout != "auto" || !is_matrix) {
    return(layout == "rowmajor")
  }
  fits <- function(by_row) {
    examples <- examples_from(data, by_row, 1, size)
    tryCatch(is.function(planner(examples)), mxnd_error_shape = function(cnd) FALSE)
  }
  by_row <- fits(TRUE)
  if (by_row && fits(FALSE)) {
    message <- "Both the rows and the columns of `X` could be its examples. Give `array.layout`."
    abort("argument", message, "array.layout", call)
  }
  by_row
}

# Adapts `run`, which takes exactly `size` examples, to fewer. They are repeated to fill a batch.
padding <- function(run, size) {
  function(examples) {
    each <- utils::head(dim(examples), -1)
    result <- run(array(as.vector(examples), c(each, size)))
    kept <- count_examples(result, FALSE) / size * count_examples(examples, FALSE)
    examples_from(result, FALSE, 1, ceiling(kept))
  }
}

joined_batches <- function(parts, size, call = sys.call(sys.parent())) {
  each <- unique(lapply(parts, function(part) utils::head(dim(part), -1)))
  if (length(each) > 1 || (length(parts) > 1 && count_examples(parts[[1]], FALSE) %% size > 0)) {
    message <- paste(
      "The output does not have the examples along its last dimension, so its batches cannot be",
      "joined. Make `array.batch.size` the number of examples."
    )
    abort("shape", message, "array.batch.size", call)
  }
  count <- sum(vapply(parts, count_examples, 0, FALSE))
  `dim<-`(unlist(parts), c(each[[1]], count))
}
