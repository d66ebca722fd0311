# Fourier transforms and linear filters.

# The plain complex transform of `z` along its first `rank` dimensions, or NULL unless it is finite.
fourier <- function(z, rank, inverse, call = sys.call(sys.parent())) {
  # Rust writes to this vector, so it has to be a new one.
  result <- if (is.complex(z)) z + 0i else complex(length(z))
  if (unwrap(ffi_fourier(z, result, rank, inverse), call)) {
    attributes(result) <- attributes(unclass(z))
    result
  }
}

native_fft <- function(z, inverse = FALSE) {
  is_usual <- is_numbers(z) && length(z) > 0 && is_flag(inverse)
  or_else(if (is_usual) fourier(z, length(dims_of(z)), inverse), by_base(stats::fft))
}

native_mvfft <- function(z, inverse = FALSE) {
  if (length(dim(z)) == 1) {
    # Base R would take this for a matrix, and write past its end.
    abort("shape", "vector-valued (multivariate) series required", "z")
  }
  is_usual <- is_filled_matrix(z) && is_flag(inverse)
  or_else(if (is_usual) fourier(z, 1L, inverse), by_base(stats::mvfft))
}

is_series <- function(x) {
  is.numeric(x) && length(x) > 0 && is.null(attributes(unclass(x)))
}

native_convolve <- function(x, y, conj = TRUE, type = c("circular", "open", "filter")) {
  kind <- chosen(type, c("circular", "open", "filter"))
  is_inside <- length(y) > 1 && length(y) <= length(x)
  fits <- switch(kind, circular = length(x) == length(y), filter = is_inside, TRUE)
  if (!is_series(x) || !is_series(y) || !nzchar(kind) || !fits || !is_flag(conj)) {
    return(by_base(stats::convolve, array = TRUE))
  }
  ours <- if (is.object(x)) x else y
  # The other kinds are circular too, once zeros keep the ends apart.
  padding <- if (kind == "circular") c(0, 0) else c(length(y), length(x)) - 1
  first <- fourier(c(numeric(padding[[1]]), as.double(x)), 1L, FALSE)
  second <- fourier(c(as.double(y), numeric(padding[[2]])), 1L, FALSE)
  sums <- if (!is.null(first) && !is.null(second)) {
    fourier(first * if (conj) Conj(second) else second, 1L, TRUE)
  }
  if (is.null(sums)) {
    return(by_base(stats::convolve, array = TRUE))
  }
  kept <- if (kind == "filter") sums[length(y):length(x)] else sums
  like(Re(kept) / length(sums), ours)
}

native_filter <- function(
  x,
  filter,
  method = c("convolution", "recursive"),
  sides = 2L,
  circular = FALSE,
  init = NULL
) {
  kind <- chosen(method, c("convolution", "recursive"))
  has_weights <- is_numbers(filter) && length(filter) > 0 && !anyNA(filter)
  if (any_traced(list(x, filter, init)) && has_weights && nzchar(kind) && isFALSE(circular)) {
    return(or_else(traced_filter(x, filter, kind, sides, init), by_base(stats::filter)))
  }
  result <- if (!are_sides(x, NROW(x)) || !is.null(attr(x, "tsp")) || !has_weights) {
    NULL
  } else if (kind == "convolution") {
    convolution(x, as.double(filter), sides, circular)
  } else if (kind == "recursive") {
    recursion(x, as.double(filter), if (missing(init)) numeric(length(filter)) else plain(init))
  }
  if (is.null(result)) {
    return(by_base(stats::filter))
  }
  # The class of a series of several columns depends on the version of R.
  model <- stats::filter(if (is.matrix(x)) matrix(0, 1, ncol(x)) else 0, 1)
  dims <- if (is.matrix(x)) list(dim = unname(dim(x)))
  `attributes<-`(result, c(dims, list(tsp = c(1, NROW(x), 1), class = class(model))))
}

convolution <- function(x, weights, sides, circular, call = sys.call(sys.parent())) {
  if (length(weights) <= NROW(x) && is_count(sides) && sides %in% 1:2 && is_flag(circular)) {
    ahead <- if (sides == 2) length(weights) %/% 2 else 0
    unwrap(ffi_convolution(x, weights, ahead, circular), call)
  }
}

recursion <- function(x, weights, init, call = sys.call(sys.parent())) {
  if (are_sides(init, length(weights)) && NCOL(init) %in% c(1, NCOL(x))) {
    unwrap(ffi_recursion(x, weights, rep_len(as.double(init), length(weights) * NCOL(x))), call)
  }
}
