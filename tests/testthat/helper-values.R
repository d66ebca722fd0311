float_types <- c("float32", "float64", "float16", "bfloat16")
na_types <- c(float_types, "int32", "int64", "bool")
types_without_na <- c("int8", "int16", "uint8", "uint16", "uint32", "uint64")

# Rounds doubles to float32 with R's own C code.
single <- function(x) {
  x[] <- readBin(writeBin(as.vector(x), raw(), size = 4), "double", length(x), size = 4)
  x
}

pick <- function(choices) {
  choices[[sample.int(length(choices), 1)]]
}

# Ranks 0 to 8, with unit and empty extents, and sometimes long enough to span several tiles.
random_dims <- function(rank = sample(0:8, 1)) {
  dims <- sample(0:4, rank, replace = TRUE, prob = c(0.2, 3, 3, 2, 1))
  for (axis in utils::head(sample.int(rank), sample(0:2, 1))) {
    dims[[axis]] <- min(pick(list(8, 33, 70, 260)), max(20000 %/% max(prod(dims[-axis]), 1), 1))
  }
  as.integer(dims)
}

# Doubles are exact in float32.
random_array <- function(dims, type = "double", na = 0.05) {
  n <- prod(dims)
  x <- switch(
    type,
    double = sample(-400:400, n, replace = TRUE) / 16,
    integer = sample(-20:20, n, replace = TRUE),
    logical = stats::runif(n) < 0.5
  )
  x[stats::runif(n) < na] <- NA
  if (length(dims) > 0) array(x, dims) else x
}

# An NDArray equal to `a` whose memory is in a random order, and may have gaps.
scrambled <- function(a, ctx, dtype = NULL) {
  rank <- length(dim(a))
  if (rank == 0) {
    return(as.mx.ndarray(a, ctx, dtype))
  }
  perm <- if (stats::runif(1) < 0.4) seq_len(rank) else sample.int(rank)
  moved <- aperm(a, perm)
  dims <- dim(moved)
  skip <- sample(0:1, 1)
  padded <- array(
    c(rep(moved[1], skip * prod(dims[-rank])), moved),
    dims + (seq_len(rank) == rank) * skip
  )
  aperm(mx.nd.slice(as.mx.ndarray(padded, ctx, dtype), skip, dims[[rank]] + skip), order(perm))
}

# `a` repeated to fill `dims`, as broadcasting does.
stretch <- function(a, dims) {
  dim(a) <- c(dim(a), rep(1, length(dims) - length(dim(a))))
  index <- Map(function(own, extent) rep_len(seq_len(own), extent), dim(a), dims)
  do.call(`[`, c(list(a), index, drop = FALSE))
}

# Expects the same type, attributes and values, except that NaN and NA count as equal.
expect_same <- function(x, want, tolerance = NULL, info = NULL) {
  blur <- function(values) {
    values[is.na(values)] <- NA
    values
  }
  got <- blur(plain(x))
  if (identical(got, blur(want))) {
    testthat::succeed()
  } else {
    testthat::expect_identical(typeof(got), typeof(want), info = info)
    testthat::expect_equal(got, blur(want), tolerance = tolerance, info = info)
  }
}

# The largest error in units of the last place of `dtype`. What is not finite must match.
ulps <- function(got, want, dtype) {
  narrow <- dtype == "float32"
  rounded <- if (narrow) single(want) else want
  same <- (is.na(got) & is.na(want)) | (!is.na(got) & !is.na(want) & got == rounded)
  exponent <- pmax(floor(log2(abs(want))), if (narrow) -126 else -1022)
  error <- abs(got - want) / 2^(exponent - if (narrow) 23 else 52)
  max(0, replace(error, is.na(error), Inf)[!same])
}

# Warnings may come from the call or, later, from computing its value.
warnings_of <- function(expr) {
  testthat::capture_warnings(mx.nd.wait(expr))
}

expect_refused <- function(expr, kind, pattern = NULL) {
  error <- testthat::expect_error({{ expr }}, pattern, class = paste0("mxnd_error_", kind))
  testthat::expect_s3_class(error, "mxnd_error")
  invisible(error)
}

# Operators whose results are the same on every device, so that no tolerance is needed.
random_expression <- function(depth) {
  if (depth == 0) {
    return(as.name(pick(c("a", "b", "c"))))
  }
  inner <- random_expression(depth - 1)
  if (stats::runif(1) < 0.25) {
    return(call(pick(c("-", "abs", "sqrt", "floor", "sign", "!", "is.na")), inner))
  }
  other <- if (stats::runif(1) < 0.3) {
    pick(list(2L, -3, 0.5, TRUE))
  } else {
    random_expression(sample.int(depth, 1) - 1)
  }
  op <- pick(c("+", "+", "-", "-", "*", "*", "/", "<", ">=", "==", "&", "|"))
  as.call(c(as.name(op), sample(list(inner, other))))
}

# What each array of fixtures/state-v1.rds holds.
sample_values <- function(dtype) {
  matrix(c(0, 1, 100, if (dtype %in% na_types) NA else 7), 2, dimnames = list(c("a", "b"), NULL))
}

local_seed <- function(seed, frame = parent.frame()) {
  withr::defer(the$stream <- NULL, frame)
  mx.set.seed(seed)
}

sample_arrays <- function(ctx, types) {
  values <- array(sample(0:1, 600, TRUE), c(3, 10, 20))
  list(values = values, arrays = sapply(types, scrambled, a = values, ctx = ctx, simplify = FALSE))
}

# Uses each primitive of a back end on `x`, and also reads an array after a copy of it has been
# assigned to. Returns the plain results.
every_primitive <- function(x) {
  x <- mx.nd.wait(x)
  old <- mx.nd.wait(x + 1)
  new <- old
  new[, 2] <- 0
  new[3, ] <- x[, 5]
  results <- list(
    mx.nd.wait(x * t(x)),
    colSums(x),
    rowMeans(x^2),
    mx.nd.cumsum(x, along = 1),
    mx.nd.order(x, along = 1),
    mx.nd.softmax(x / 100, along = 1),
    x %*% x,
    x[c(3, 1, 2), ],
    mx.nd.concat(list(x, x), along = 2),
    mx.nd.cast(x, dtype = "int16"),
    new,
    old
  )
  lapply(results, as.array)
}

# What the fixtures of each release hold: an array of each type that `lacking` does not name.
release_arrays <- function(lacking = NULL) {
  dtypes <- setdiff(c(na_types, types_without_na), lacking)
  make <- function(dtype) t(mx.nd.array(matrix(c(0, 1, 2, 3, 50, 100), 2), mx.cpu(), dtype))
  lapply(stats::setNames(dtypes, dtypes), make)
}
