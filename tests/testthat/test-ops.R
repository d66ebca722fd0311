arithmetic <- c("+", "-", "*", "/", "^", "%%", "%/%")
comparisons <- c("==", "!=", "<", "<=", ">", ">=")

test_that("each operator matches base R on every pair of edge values and types", {
  edges <- list(
    c(-Inf, -7.5, -2, -1, -0.5, -0, 0, 0.25, 1, 2, 3, Inf, NaN, NA),
    c(-.Machine$integer.max, -7L, -1L, 0L, 1L, 2L, 46341L, .Machine$integer.max, NA),
    c(TRUE, FALSE, NA)
  )
  on_each_back_end(function(ctx) {
    for (a in edges) {
      for (b in edges) {
        left <- rep(a, each = length(b))
        right <- rep(b, length(a))
        for (op in c(arithmetic, comparisons, "&", "|")) {
          apply_op <- function(x, y) suppressWarnings(mx.nd.wait(get(op)(x, y)))
          got <- apply_op(as.mx.ndarray(left, ctx), as.mx.ndarray(right, ctx))
          expect_same(
            got,
            apply_op(left, right),
            if (op == "^") 1e-15,
            paste(typeof(a), op, typeof(b))
          )
        }
      }
    }
  })
})

test_that("float32 powers keep R's special cases", {
  edges <- c(-Inf, -2, -1, -0.5, -0, 0, 0.25, 1, 2, 3, Inf, NaN)
  x <- rep(edges, each = length(edges))
  y <- rep(edges, length(edges))
  on_each_back_end(function(ctx) {
    expect_lte(ulps(as.vector(mx.nd.array(x, ctx)^mx.nd.array(y, ctx)), x^y, "float32"), 4)
  })
})

test_that("a number or a plain array can be on either side", {
  a <- matrix(c(1:5, NA) / 2, 2)
  others <- list(2, 3L, TRUE, NA, NA_real_, a + 1, matrix(6:1, 2), c(1, 2))
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(a, ctx)
    for (op in lapply(c(arithmetic, comparisons, "&", "|"), get)) {
      for (other in others) {
        expect_same(op(x, other), op(a, other), 1e-15)
        expect_same(op(other, x), op(other, a), 1e-15)
        expect_identical(ctx(op(other, x)), ctx)
      }
    }
  }
})

test_that("unary operators match base R", {
  on_each_back_end(function(ctx) {
    for (type in c("double", "integer", "logical")) {
      a <- structure(random_array(c(4, 9), type), unit = "m")
      x <- like(a, as.mx.ndarray(1L, ctx))
      for (op in c(`-`, `+`, `!`, is.na, abs, sqrt)) {
        suppressWarnings(expect_same(op(x), op(a)))
      }
    }
  })
})

test_that("types follow R, but nothing plain or integer widens a float", {
  dtype_of <- function(a, op, b) {
    sides <- lapply(list(a, b), function(x) if (is.character(x)) mx.nd.ones(2, dtype = x) else x)
    mx.nd.dtype(do.call(op, sides))
  }
  cases <- list(
    float32 = list("float32", "*", 0.5),
    float32 = list(c(0.1, 0.2), "-", "float32"),
    float32 = list("float32", "+", "int64"),
    float64 = list("float32", "+", "float64"),
    float32 = list("float16", "+", "bfloat16"),
    float64 = list("int32", "*", 2),
    int32 = list("int32", "*", 2L),
    float64 = list("int32", "/", "int32"),
    int32 = list("bool", "+", "bool"),
    int32 = list("uint8", "-", "int16"),
    int64 = list("int64", "+", 2),
    int64 = list(c(2, NA), "%%", "int64"),
    float64 = list("int64", "+", 0.5),
    float64 = list("int64", "+", c(1, 0.5)),
    float64 = list("int64", "+", 1e19),
    int64 = list("uint32", "+", "int32"),
    float64 = list("uint64", "+", 1L),
    bool = list("float32", ">", 1)
  )
  for (i in seq_along(cases)) {
    expect_identical(do.call(dtype_of, cases[[i]]), names(cases)[[i]], info = toString(cases[[i]]))
  }
  expect_true(as.logical(mx.nd.array(0.1) == 0.1))
  expect_true(as.logical(mx.nd.array(1) & 1e-300))
})

test_that("int64 arithmetic is exact", {
  skip_if_not_installed("bit64")
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(bit64::as.integer64(c("9007199254740993", "-7", NA)), ctx)
    digits <- function(x) as.character(bit64::as.integer64(x))
    expect_identical(digits(x * 3 - 1), c("27021597764222978", "-22", NA))
    expect_identical(digits(x %/% 2), c("4503599627370496", "-4", NA))
    expect_identical(digits(abs(x) %% -10), c("-7", "-3", NA))
    expect_match(warnings_of(y <- x * x), "overflow")
    expect_identical(digits(y), c(NA, "49", NA))
  }
})

test_that("integer overflow warns once, by the time the value is read", {
  for (ctx in test_contexts()) {
    for (n in c(1, 5000)) {
      x <- as.mx.ndarray(rep(.Machine$integer.max, n), ctx)
      expect_identical(warnings_of(x + 1L), "NAs produced by integer overflow")
      expect_warning(sum(-x - 1L), "overflow")
      expect_warning(cumsum(unclass(x * 2L)), "overflow")
      expect_length(warnings_of(x + NA_integer_ + 1L), 0)
    }
  }
})

test_that("vectors recycle as in base R, with its warning", {
  on_each_back_end(function(ctx) {
    for (i in 1:60) {
      a <- random_array(random_dims(sample(1:4, 1)))
      if (i %% 4 == 0) {
        a <- c(a)
      }
      b <- c(random_array(pick(list(0, 1, 2, 3, 6, NROW(a), length(a)))))
      if (length(b) > length(a) && length(a) > 0 && is.array(a)) {
        next
      }
      expect_identical(
        warnings_of(got <- as.mx.ndarray(b, ctx) - scrambled(a, ctx)),
        capture_warnings(want <- b - a)
      )
      expect_same(got, want)
    }
  })
})

test_that("extents of 1 broadcast, aligned from the first dimension", {
  on_each_back_end(function(ctx) {
    for (i in 1:60) {
      dims <- random_dims(sample(1:8, 1))
      ones <- stats::runif(length(dims)) < 0.4
      a <- random_array(replace(dims, !ones & stats::runif(length(dims)) < 0.3, 1))
      b <- random_array(replace(dims, ones, 1))
      dim(b) <- dim(b)[seq_len(max(1, which(dim(b) != 1)))]
      expect_same(scrambled(a, ctx) - scrambled(b, ctx), stretch(a, dims) - stretch(b, dims))
    }
  })
})

test_that("names and dimnames are inherited as in base R", {
  m <- matrix(1:6, 2, dimnames = list(r = c("a", "b"), NULL))
  n <- matrix(1:6, 2, dimnames = list(NULL, c("x", "y", "z")))
  pairs <- list(
    list(m, n),
    list(unname(m), n),
    list(c(u = 1, v = 2), m),
    list(c(u = 1, v = 2), c(s = 1, t = 2)),
    list(c(u = 1), c(s = 1, t = 2)),
    list(1:2, c(k = 1)),
    list(m, numeric()),
    list(m, NULL),
    list(array(1:2, 2, list(c("p", "q"))), c(s = 1, t = 2)),
    list(m, structure(1:6, unit = "m"))
  )
  for (pair in pairs) {
    for (op in c(`+`, `>`)) {
      expect_same(op(as.mx.ndarray(pair[[1]]), pair[[2]]), op(pair[[1]], pair[[2]]))
    }
  }
  crossed <- as.mx.ndarray(m[, 1, drop = FALSE]) * n[1, , drop = FALSE]
  expect_identical(dimnames(crossed), list(r = c("a", "b"), c("x", "y", "z")))
})

test_that("bad operands are refused by the call itself", {
  x <- mx.nd.ones(c(300, 3))
  expect_refused(x + mx.nd.ones(c(3, 300)), "shape", "300 x 3 and 3 x 300")
  expect_refused(x + mx.nd.ones(3), "shape", "non-conformable")
  expect_refused(x + seq_len(901), "shape", "too long")
  expect_identical(expect_refused(x + "1", "dtype", "character")$arg, "e2")
  expect_identical(expect_refused(list(1) * x, "dtype", "list")$arg, "e1")
  expect_refused(x < 1i, "dtype", "complex")
  wide <- mx.nd.ones(c(1, 1, 2^18), mx.cpu())
  expect_refused(mx.nd.ones(2^18) * mx.nd.ones(c(1, 2^18)) * wide, "shape", "overflow")
})
