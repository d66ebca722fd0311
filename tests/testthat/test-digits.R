ids <- c(20200101L, 20200103L)

test_that("assignment keeps the digits of the other values, and of ids", {
  for (ctx in test_contexts()) {
    for (dtype in c("int32", "int64", "uint32")) {
      x <- as.mx.ndarray(c(ids, 1L), ctx, dtype)
      y <- replace(x, 3, mx.nd.array(0.5, ctx))
      x[x < 5] <- mx.nd.array(0.5, ctx)
      expect_identical(c(as.vector(x), as.vector(y)), rep(c(ids, 0.5), 2))
    }
    narrow <- as.mx.ndarray(c(0, 0), ctx, "float32")
    for (value in list(ids, ids + 0, as.mx.ndarray(ids, ctx))) {
      expect_same(replace(narrow, 1:2, value), ids + 0)
      expect_same(replace(narrow, 3:4, value), c(0, 0, ids))
    }
    expect_identical(mx.nd.dtype(replace(narrow, 1:2, c(0.1, 0.2))), "float32")
    expect_identical(mx.nd.dtype(replace(narrow, 3:4, c(0.1, 0.2))), "float32")
  }
})

test_that("joining rounds nothing, though a single number adapts to the array", {
  for (ctx in test_contexts()) {
    x <- mx.nd.ones(2, ctx)
    for (other in list(ids, ids + 0.1, as.mx.ndarray(ids, ctx))) {
      packer <- mx.nd.arraypacker()
      packer$push(x)
      packer$push(other)
      joins <- list(
        c(x, other),
        cbind(x, other),
        t(rbind(x, other)),
        mx.nd.concat(list(x, other), along = 1),
        mx.nd.stack(list(x, other), along = 2),
        ifelse(as.mx.ndarray(1:4, ctx) < 3, x, other),
        packer$get()
      )
      for (joined in joins) {
        expect_identical(as.vector(joined), c(1, 1, as.vector(other)))
      }
    }
    kept <- list(c(x, 0.5), cbind(x, 1L), c(x, NA), c(x, x > 0), ifelse(x > 0, x, 0.1))
    expect_identical(unique(vapply(kept, mx.nd.dtype, "")), "float32")
  }
})

test_that("apply() keeps what its function gives", {
  for (ctx in test_contexts()) {
    x <- mx.nd.ones(c(2, 3), ctx)
    expect_same(apply(x, 1, function(v) 1e-60), c(1e-60, 1e-60))
    expect_same(apply(x, -1, function(v) ids + 0), matrix(ids + 0, 2, 3))
  }
})

test_that("a cast that overflows warns, and one that does not is silent", {
  for (ctx in test_contexts()) {
    x <- mx.nd.ones(300, ctx)
    wide <- as.mx.ndarray(rep(1e39, 300), ctx)
    overflows <- alist(
      mx.nd.array(1e39, ctx), mx.nd.array(wide, ctx), mx.nd.array(7e4, ctx, "float16"),
      mx.nd.array(70000L, ctx, "float16"), mx.nd.array(3.4e38, ctx, "bfloat16"),
      mx.nd.cast(wide, "float32"), x * 1e39, x + rep(1e39, 300), replace(x, 1, 1e39),
      mx.nd.identity(wide, out = x + 0), mx.nd.full(2, 1e39, ctx)
    )
    for (call in overflows) {
      expect_match(warnings_of(eval(call)), "Inf introduced", info = deparse1(call))
    }
    for (dtype in float_types) {
      expect_length(warnings_of(mx.nd.array(c(Inf, -Inf, NaN, NA, 65504), ctx, dtype)), 0)
    }
    expect_same(expect_silent(mx.nd.array(c(1, Inf), ctx) > 1e39), array(c(FALSE, TRUE)))
  }
})

test_that("matching and cutting agree with == on float32", {
  numbers <- c(280, 1e20, pi, 0.1, 1 / 3, 16777217)
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(numbers, ctx, "float32")
    expect_true(all(x == numbers))
    for (other in list(numbers, as.vector(x), x)) {
      expect_identical(match(x, other), seq_along(numbers))
      expect_identical(match(other, x), seq_along(numbers))
    }
    expect_same(x %in% c(1e20, 16777217L), c(FALSE, TRUE, FALSE, FALSE, FALSE, TRUE))
    expect_same(c(0.1, 0.1 + 1e-12, 0.2) %in% x, c(TRUE, TRUE, FALSE))
    expect_same(
      x %in% as.mx.ndarray(numbers, ctx),
      as.vector(x == as.mx.ndarray(numbers, ctx))
    )
    expect_same(mx.nd.array(Inf, ctx) %in% 1e39, FALSE)
    expect_identical(match("0.1", x), 4L)
    tenths <- seq(0.1, 0.9, 0.1)
    for (right in c(TRUE, FALSE)) {
      narrow <- as.mx.ndarray(tenths, ctx, "float32")
      expect_identical(
        cut(narrow, c(0, tenths, 1), right = right),
        cut(tenths, c(0, tenths, 1), right = right)
      )
    }
  }
})

test_that("as text, a narrow float has its shortest digits", {
  for (ctx in test_contexts()) {
    numbers <- c(287.3, 0.1, 1e20, -1e-30, 16777216, NA, NaN, Inf)
    x <- as.mx.ndarray(numbers, ctx, "float32")
    expect_identical(paste(x), paste(numbers))
    expect_identical(format(x, digits = 15), format(numbers, digits = 15))
    expect_identical(levels(factor(x[1:2])), c("0.1", "287.3"))
    expect_identical(c(x[1], "a"), c("287.3", "a"))
    expect_true(x[1] == "287.3")
    expect_identical(as.character(mx.nd.array(c(0.1, 3.14), ctx, "float16")), c("0.1", "3.14"))
  }
  withr::local_seed(1)
  for (dtype in c("float32", "float16", "bfloat16")) {
    x <- mx.nd.array(
      c(stats::rnorm(2000) * 10^stats::runif(2000, -7, 4), 2^(-14:15)),
      dtype = dtype
    )
    expect_true(all(mx.nd.array(as.double(as.character(x)), dtype = dtype) == x))
  }
})

test_that("counts of logicals are exact past 2^24", {
  for (ctx in test_contexts()) {
    yes <- mx.nd.zeros(2^24 + 3, ctx) == 0
    counts <- list(sum(yes), mx.nd.sum(yes), mx.nd.nansum(yes), mx.nd.cumsum(yes)[[2^24 + 3]])
    expect_identical(vapply(counts, as.double, 0), rep(2^24 + 3, 4))
    expect_identical(mx.nd.dtype(mx.nd.sum(yes[1:5])), "float32")
  }
})

test_that("a constant column has no spread at all", {
  for (ctx in test_contexts()) {
    for (dtype in c("float32", "float64")) {
      x <- as.mx.ndarray(matrix(rep(c(0.1, 1e15 / 3, 7), each = 1000), 1000), ctx, dtype)
      spreads <- list(sd(x[, 1]), var(x), apply(x, 2, sd), mx.nd.sd(x, along = 1, na.rm = TRUE))
      expect_identical(unique(unlist(lapply(spreads, as.vector))), 0)
      expect_identical(max(mx.nd.moments(x, along = 1)[[2]]), 0)
      expect_true(all(is.nan(scale(x))))
      expect_identical(attr(scale(x), "scaled:scale"), c(0, 0, 0))
    }
  }
})

test_that("means and spreads do not overflow where the result fits", {
  for (ctx in test_contexts()) {
    for (size in c(3e30, 3e38, 1e-30, 1e200, 1e308, 1e-200)) {
      dtype <- if (abs(log10(size)) < 39) "float32" else "float64"
      unit <- c(-1, 1, 1, 0.5, 1)
      x <- as.mx.ndarray(unit * size, ctx, dtype)
      m <- cbind(x, x, deparse.level = 0)
      expect_equal(as.vector(scale(x)), c(scale(unit)), tolerance = 1e-6)
      spreads <- c(sd(x), as.vector(mx.nd.sd(m, along = 1)), as.vector(apply(m, 2, sd)))
      expect_equal(spreads / size, rep(sd(unit), 5), tolerance = 1e-6)
      means <- c(mean(x), as.vector(colMeans(m)), as.vector(apply(m, 2, mean)))
      expect_equal(means / size, rep(mean(unit), 5), tolerance = 1e-6)
    }
    wide <- rep(c(-1e153, 1e153), 500)
    expect_equal(var(as.mx.ndarray(wide, ctx)), 1e306 / 0.999)
    narrow <- as.mx.ndarray(matrix(wide / 1e134), ctx, "float32")
    expect_equal(as.vector(var(narrow)), 1e38 / 0.999, tolerance = 1e-5)
  }
})

test_that("groups are told apart as rowsum() tells them", {
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(c(1, 2, 4), ctx)
    for (keys in list(1e15 + c(2, 1, 2), c(0.3, 0.1 + 0.2, 0.3), c(TRUE, FALSE, TRUE))) {
      for (group in list(keys, as.mx.ndarray(keys, ctx))) {
        got <- mx.nd.group(x, group)
        want <- rowsum(c(1, 2, 4), keys)
        expect_identical(list(as.vector(got), names(got)), list(c(want), rownames(want)))
      }
    }
    expect_identical(names(mx.nd.group(x, mx.nd.array(c(0.1, 0.2, 0.1), ctx))), c("0.1", "0.2"))
    skip_if_not_installed("bit64")
    long <- bit64::as.integer64(c("-9007199254740993", "-9007199254740992", "-9007199254740993"))
    for (group in list(long, as.mx.ndarray(long, ctx))) {
      expect_same(mx.nd.group(x, group), array(c(5, 2), 2, list(as.character(long[1:2]))))
    }
  }
})
