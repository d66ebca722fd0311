#' Gradients of R functions
#'
#' These take a function that is written in ordinary R, and give a function with the same arguments
#' that computes its derivatives. The derivatives are exact, not finite differences, and a gradient
#' costs a small multiple of the function itself, however many parameters there are.
#'
#' * `mx.grad()` gives the gradient of the single number that `f` returns.
#' * `mx.value.and.grad()` gives `list(value, grad)`, from one run of `f`.
#' * `mx.jacobian()` gives a matrix with a row for each value that `f` returns, and a column for
#'   each value in the argument.
#' * `mx.hessian()` gives the matrix of second derivatives of a single number.
#'
#' They can be applied to each other's results, and [mx.compile()] makes any of them faster.
#'
#' @section What `f` may do:
#' `f` runs as it is written, on NDArrays that record what is done with them. It may branch, loop,
#' call your other functions, and use anything that is native (see [MXNDArray]). It may also mix
#' those values with plain ones in `c()`, `[<-`, `matrix()`, `sapply()`, `unlist()` and their kin.
#' `print()`, `cat()` and `message()` can show them.
#'
#' Other code, such as `besselJ()`, `integrate()` or a package's C code, would read the numbers and
#' lose their gradient. That is an error of class `mxnd_error_trace`, which names the call. It is
#' also an error for `fft()`, `convolve()`, `qr()` and sparse matrices. To use a value as a constant
#' on purpose, pass it through [mx.nd.stop.gradient()].
#'
#' Rounding, comparisons and `sign()` have a derivative of zero. Where `abs()`, `max()` or `pmax()`
#' has a kink, the two sides count equally. A branch that `ifelse()` does not take adds nothing to
#' the gradient, even if it is `NaN`. The derivatives of `pgamma()`, `pbeta()`, `pt()` and their kin
#' by a shape have no closed form, and are good to about nine digits.
#'
#' @param f A function.
#' @param wrt The arguments to differentiate by, as positions or names. Each may be numbers, plain
#'   or in an NDArray, or a nested list of them.
#' @param training Whether the layers of a network behave as in training: [mx.nd.Dropout()] drops
#'   values, and [mx.nd.BatchNorm()] uses and records the statistics of the batch. Pass `FALSE` for
#'   the gradient of a prediction, as in a saliency map.
#' @return A function with the arguments of `f`. A gradient has the shape and the names of its
#'   argument, and is an NDArray if that is one. Parts of a list that are not numbers have `NULL`.
#'   The columns of a Jacobian or a Hessian are in the order of `unlist()`. If `wrt` has several
#'   arguments, there is a named list with the result for each.
#' @seealso `vignette("gradients", package = "mxnd")`
#' @examples
#' x <- cbind(1, mtcars$wt)
#' nll <- function(b) -sum(dbinom(mtcars$am, 1, plogis(x %*% b), log = TRUE))
#' fit <- optim(c(intercept = 0, weight = 0), nll, mx.grad(nll), method = "BFGS")
#' fit$par
#' sqrt(diag(solve(mx.hessian(nll)(fit$par))))
#'
#' mx.value.and.grad(function(p) sum(p$w * p$b))(list(w = c(1, 2), b = 3))
#' mx.jacobian(cumprod)(c(2, 3, 4))
#' mx.grad(mx.grad(function(x) x^3))(2)
#' @export
mx.grad <- function(f, wrt = 1, training = TRUE) {
  derivative(f, wrt, training, "grad")
}

#' @rdname mx.grad
#' @export
mx.value.and.grad <- function(f, wrt = 1, training = TRUE) {
  derivative(f, wrt, training, "value.and.grad")
}

#' @rdname mx.grad
#' @export
mx.jacobian <- function(f, wrt = 1, training = TRUE) {
  derivative(f, wrt, training, "jacobian")
}

#' @rdname mx.grad
#' @export
mx.hessian <- function(f, wrt = 1, training = TRUE) {
  derivative(f, wrt, training, "hessian")
}

derivative <- function(f, wrt, training, kind, call = sys.call(sys.parent())) {
  f <- as_function(f, "f", parent.frame(2), call)
  result <- wrapping(
    f,
    ".mxnd_differentiate",
    list(f = f, wrt = wrt, kind = kind, training = as_flag(training, "training", call)),
    "mxnd_derivative"
  )
  formals <- names(formals(result))
  is_place <- function(k) {
    is_count(k, 1) && k == floor(k) && (k <= length(formals) || "..." %in% formals)
  }
  is_name <- function(name) !is.na(name) && (name %in% formals || "..." %in% formals)
  is_valid <- if (is.character(wrt)) is_name else is_place
  if (
    !is.atomic(wrt) || length(wrt) == 0 || anyDuplicated(wrt) > 0 || !all(vapply(wrt, is_valid, NA))
  ) {
    shown <- if (length(formals) > 0) toString(paste0("`", formals, "`")) else "none"
    form <- "`wrt` must be distinct positions or names of the arguments of `f`, which are: %s."
    abort("argument", sprintf(form, shown), "wrt", call)
  }
  result
}

#' @export
print.mxnd_derivative <- function(x, ...) {
  state <- environment(x)$.state
  cat("<mx.", state$kind, "() by ", toString(state$wrt), " of>\n", sep = "")
  print(state$f, ...)
  invisible(x)
}

.mxnd_differentiate <- function(state, args) {
  call <- sys.call(-1)
  places <- places_of(state$wrt, args, call)
  training <- !isFALSE(state$training)
  results <- switch(
    state$kind,
    hessian = lapply(places, function(place) hessian(state$f, args, place, training, call)),
    differentiate(state$f, args, places, state$kind == "jacobian", training, call)
  )
  value <- attr(results, "value")
  tags <- or_else(names(args), character(length(args)))[places]
  names <- ifelse(nzchar(tags), tags, paste0("..", places))
  result <- if (length(places) == 1) results[[1]] else stats::setNames(c(results), names)
  if (state$kind == "value.and.grad") list(value = value, grad = result) else result
}

# Where the arguments that `wrt` means are in `args`.
places_of <- function(wrt, args, call) {
  places <- if (is.character(wrt)) base::match(wrt, names(args)) else as.vector(wrt)
  for (k in seq_along(places)) {
    given <- if (isTRUE(places[[k]] <= length(args))) args[[places[[k]]]] else .mxnd_absent
    name <- if (is.character(wrt)) wrt[[k]] else or_else(names(args), "")[places[[k]]]
    shown <- if (isTRUE(nzchar(name, keepNA = TRUE))) {
      paste0("`", name, "`")
    } else {
      paste("Argument", places[[k]])
    }
    if (inherits(given, "mxnd_absent")) {
      abort("argument", paste(shown, "must be given, since the gradient is by it."), name, call)
    }
    if (length(numbers_in(given)) == 0) {
      form <- "%s must be numbers or a list of them, since the gradient is by it, but is %s."
      abort("dtype", sprintf(form, shown, class(given)[[1]]), name, call)
    }
  }
  places
}

is_differentiable <- function(x) {
  is.numeric(x) && is_numbers(x) && !inherits(x, "integer64")
}

numbers_in <- function(x) {
  Filter(is_differentiable, leaves_of(list(x)))
}

# Applies `fun` to each array of numbers in the nested list `x`, and `other` to everything else.
map_numbers <- function(x, fun, other = identity) {
  if (typeof(x) == "list") {
    map_list(x, map_numbers, fun, other)
  } else if (is_differentiable(x)) {
    fun(x)
  } else {
    other(x)
  }
}

# A list with the gradient of `f` by each argument at `places` in `args`, or with `jacobian`, its
# Jacobian. The value of `f` is an attribute of the list.
differentiate <- function(f, args, places, jacobian, training, call) {
  run <- function() {
    depth <- unwrap(ffi_trace_begin(FALSE, training), call)
    on.exit(ffi_trace_end(depth))
    args[places] <- lapply(args[places], map_numbers, function(x) unwrap(ffi_watch(x), call))
    value <- run_traced(f, traceable(args))
    output <- as_output(value, jacobian, call)
    found <- unwrap(ffi_gradients(depth, output, numbers_in(args[places]), jacobian), call)
    taken <- 0
    take <- function(x) settled(found[[taken <<- taken + 1]])
    gather <- function(arg) {
      if (!jacobian) {
        return(map_numbers(arg, take, function(other) NULL))
      }
      whole <- do.call(cbind, lapply(numbers_in(arg), take))
      labels <- list(names(output), flat_names(arg))
      with_dimnames(whole, if (any(lengths(labels) > 0)) labels)
    }
    list(value = value, results = lapply(args[places], gather))
  }
  is_outermost <- is.null(findRestart("mxnd_lose_gradient"))
  outcome <- with_trace(f, FALSE, {
    if (is_outermost) {
      withRestarts(run(), mxnd_lose_gradient = function(reason, culprit) culprit)
    } else {
      run()
    }
  })
  if (is.character(outcome)) {
    form <- paste(
      "The gradient cannot pass through %s, which reads a value that carries one.",
      "If that value should count as a constant, pass it through `mx.nd.stop.gradient()`."
    )
    abort("trace", sprintf(form, outcome), call = call)
  }
  structure(unname(outcome$results), value = settled(outcome$value))
}

# The names that unlist() would give the numbers in `x`.
flat_names <- function(x) {
  model <- function(own) stand_in(list(names = names(own)), length(own))
  names(unlist(map_numbers(x, model, function(other) NULL)))
}

# The numbers that `f` gave, as one array.
as_output <- function(value, jacobian, call) {
  output <- if (jacobian && typeof(value) == "list") traced_unlist(unlist)(value) else value
  if (!is_numbers(output) || length(output) == 0 || (!jacobian && length(output) > 1)) {
    given <- if (is_numbers(output)) paste(length(output), "numbers") else class(value)[[1]]
    wanted <- if (jacobian) "numbers" else "a single number"
    advice <- if (is_numbers(output) && length(output) > 1) " `mx.jacobian()` takes several."
    kind <- if (is_numbers(output)) "shape" else "dtype"
    abort(kind, paste0("`f` must return ", wanted, ", not ", given, ".", advice), "f", call)
  }
  output
}

hessian <- function(f, args, place, training, call) {
  gradient <- function(x) {
    args[[place]] <- x
    differentiate(f, args, place, FALSE, training, call)[[1]]
  }
  with_trace(f, FALSE, differentiate(gradient, list(args[[place]]), 1, TRUE, training, call))[[1]]
}
