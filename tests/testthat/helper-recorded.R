# Reads the cases that fixtures/README.md describes.
recorded <- function(file) {
  testthat::skip_if_not_installed("jsonlite")
  lapply(readLines(testthat::test_path("fixtures", file), encoding = "UTF-8"), jsonlite::parse_json)
}

# NumPy's long doubles were recorded on x86. Other processors give the name to another format.
is_foreign_type <- function(typestr) {
  R.version$arch != "x86_64" && isTRUE(typestr %in% c("<f16", ">f16"))
}

forward_cases <- function() {
  c(recorded("mxnet-ops.jsonl"), recorded("mxnet-layers.jsonl"))
}

# The recorded calls of functions that the registry generates.
registry_cases <- function() {
  Filter(function(case) "out" %in% names(formals(case$op)), forward_cases())
}

recorded_values <- function(x) {
  array(vapply(x$values, as.double, double(1)), or_else(unlist(x$dim), 1L))
}

# The arguments of a recorded call, with `make(values, dtype)` for each array.
recorded_arguments <- function(case, make) {
  inputs <- lapply(case$inputs, function(x) make(recorded_values(x), x$dtype))
  names(inputs) <- unlist(case$args)
  if (!is.null(case$list_arg)) {
    inputs <- stats::setNames(list(inputs), case$list_arg)
  }
  params <- lapply(case$params, unlist)
  if (is.null(params$e1)) c(inputs, params) else c(params, inputs)
}

as_outputs <- function(result) {
  if (is.list(result)) result else list(result)
}

is_close <- function(got, want, tol) {
  got <- as.double(got)
  close <- got == want | (is.finite(want) & abs(got - want) <= tol * pmax(1, abs(want)))
  length(got) == length(want) && isTRUE(all(ifelse(is.na(want), is.na(got), close)))
}

# Whether `x` has the shape and the row-major values of a case recorded from NumPy.
is_as_recorded <- function(x, case, typestr) {
  text <- vapply(
    case$values,
    function(value) if (is.null(value)) NA_character_ else format(value),
    ""
  )
  want <- vapply(case$values, function(value) as.double(or_else(value, NA)), double(1))
  # R reads the least int32 and int64 as NA.
  want[
    text %in% switch(substring(typestr, 2), i4 = "-2147483648", i8 = "-9223372036854775808")
  ] <- NA
  rows <- if (length(dim(x)) > 1) aperm(x) else x
  exact <- mx.nd.dtype(x) != "int64" ||
    identical(as.character(bit64::as.integer64(c(rows)))[!is.na(want)], text[!is.na(want)])
  got <- suppressWarnings(as.double(rows))
  signs <- identical(1 / got[want %in% 0], 1 / want[want %in% 0])
  identical(dim(x), unlist(case$shape)) && is_close(got, want, 0) && exact && signs
}

# How the result of a recorded case differs from MXNet's, or NULL.
mismatch <- function(case, make, typed = TRUE, tol = case$tol) {
  inputs <- list()
  args <- recorded_arguments(case, function(...) inputs[[length(inputs) + 1]] <<- make(...))
  # This cast overflows float16, of which we warn and MXNet did not.
  run <- if (case$id == "mx.nd.cast#7") suppressWarnings else identity
  outputs <- tryCatch(as_outputs(run(do.call(case$op, args))), mxnd_error = conditionMessage)
  if (
    is.character(outputs) || length(outputs) != length(case$outputs) || !is.null(names(outputs))
  ) {
    return(paste(case$id, if (is.character(outputs)) outputs else "has other outputs"))
  }
  fits <- function(got, recorded) {
    want <- recorded_values(recorded)
    # Infix operators follow base R where the two differ.
    if (case$family == "operator") {
      base <- do.call(case$op, lapply(args, as.vector))
      want[is.na(base)] <- NA
      typed <- typed && !is.logical(base)
    }
    identical(dim(got), dim(want)) &&
      (!typed || mx.nd.dtype(got) == recorded$dtype) &&
      is_close(got, want, tol)
  }
  is_right <- all(unlist(Map(fits, outputs, case$outputs)))
  if (!is_right || !has_state_after(case, inputs, tol)) case$id
}

# Whether a call has left its `inputs` as MXNet did.
has_state_after <- function(case, inputs, tol = case$tol) {
  wanted <- lapply(or_else(case$inputs_after, case$inputs), recorded_values)
  all(unlist(Map(is_close, inputs, wanted, max(tol, 1e-6))))
}

# How the gradients of a recorded case on `ctx` differ from MXNet's, or NULL. `transform` makes
# the function that gives them.
gradient_mismatch <- function(case, ctx, transform) {
  make <- function(x) mx.nd.array(recorded_values(x), ctx, x$dtype)
  inputs <- lapply(case$inputs, make)
  wanted <- which(!vapply(case$grads, is.null, NA))
  f <- function(given) {
    inputs[wanted] <- given
    taken <- 0
    args <- recorded_arguments(case, function(...) inputs[[taken <<- taken + 1]])
    sum(make(case$head) * as_outputs(do.call(case$op, args))[[1]])
  }
  fits <- function(got, want) {
    identical(dim(got), dim(recorded_values(want))) &&
      is_close(got, recorded_values(want), case$tol)
  }
  found <- transform(f)(inputs[wanted])
  has_state <- is.null(case$inputs_after) || has_state_after(case, inputs)
  if (!all(unlist(Map(fits, found, case$grads[wanted]))) || !has_state) case$id
}

expect_recorded_gradients <- function(cases, training) {
  gradient <- function(f) mx.grad(f, training = training)
  for (ctx in test_contexts()) { # nolint: object_usage_linter.
    for (transform in c(gradient, function(f) mx.compile(gradient(f)))) {
      testthat::expect_null(unlist(lapply(cases, gradient_mismatch, ctx, transform)))
    }
  }
}
