dense_strides <- function(dims, order) {
  flip <- if (order == "row") rev else identity
  flip(cumprod(c(1, pmax(flip(dims), 1)))[seq_along(dims)])
}

test_that("chains of views and conversions match base R", {
  skip_on_cran()
  on_each_back_end(function(ctx) {
    for (i in 1:120) {
      dtype <- pick(c("float32", "float64", "float16", "int32", "int64", "bool"))
      a <- random_array(
        random_dims(),
        switch(dtype, int32 = "integer", int64 = "integer", bool = "logical", "double")
      )
      if (dtype == "int64") {
        a <- a + 0
      }
      x <- as.mx.ndarray(a, ctx, dtype)
      for (step in seq_len(if (is.array(a)) 3 else 0)) {
        perm <- sample.int(length(dim(a)))
        a <- aperm(a, perm)
        last <- length(perm)
        ends <- if (step == 1) {
          sort(sample.int(dim(a)[[last]] + 1, 2, TRUE)) - 1
        } else {
          c(0, dim(a)[[last]])
        }
        index <- replace(lapply(dim(a), seq_len), last, list(ends[[1]] + seq_len(diff(ends))))
        a <- do.call(`[`, c(list(a), index, drop = FALSE))
        x <- mx.nd.slice(aperm(x, perm), ends[[1]], ends[[2]])
        order <- pick(c("row", "column"))
        dense <- mx.nd.contiguous(x, order)
        expect_identical(mx.nd.strides(dense), dense_strides(dim(a), order))
        expect_true(identical(plain(dense), a))
        if (step == 2) x <- dense
      }
      expect_true(identical(plain(mx.nd.contiguous(x)), a))
      expect_identical(mx.nd.dtype(x), dtype)
    }
  })
})

test_that("large conversions of any aspect and element size are right", {
  shapes <- list(
    c(1031, 1027),
    c(20001, 50),
    c(50, 20001),
    c(3, 300001),
    c(300001, 2),
    c(67, 65, 3, 41)
  )
  for (dims in shapes) {
    a <- array(withr::with_seed(1, sample.int(251, prod(dims), TRUE)), dims)
    want <- c(aperm(a))
    for (ctx in test_contexts()) {
      for (dtype in c("uint8", "int16", "float32", "float64")) {
        row <- mx.nd.contiguous(mx.nd.array(a, ctx, dtype), "row")
        # Reversing the dims of a row-major array shows its memory as it lies.
        expect_identical(mx.nd.strides(aperm(row)), dense_strides(rev(dims), "column"))
        expect_true(identical(as.integer(aperm(row)), want))
        expect_true(identical(as.integer(row + mx.nd.array(a, ctx, dtype)), c(2L * a)))
      }
    }
  }
})

test_that("views, and conversions to the order an array has, copy nothing", {
  for (ctx in test_contexts()) {
    x <- mx.nd.zeros(c(100, 200), ctx)
    gc()
    before <- mx.memory()$live
    views <- list(
      t(x),
      aperm(x),
      mx.nd.slice(x, 5, 9),
      mx.nd.contiguous(x),
      mx.nd.contiguous(t(x), "row")
    )
    expect_lte(mx.memory()$live, before)
    expect_identical(
      lapply(views, mx.nd.strides),
      list(c(100, 1), c(100, 1), c(1, 100), c(1, 100), c(100, 1))
    )
  }
})

test_that("work on row-major arrays stays row-major", {
  x <- mx.nd.contiguous(volcano, "row")
  expect_identical(mx.nd.strides(x * x + 1:87), c(61, 1))
  expect_identical(mx.nd.strides(mx.nd.contiguous(x + 1)), c(1, 87))
})

test_that("t(), aperm() and slices carry names as base R does", {
  table <- unclass(HairEyeColor)
  for (a in list(c(a = 1, b = 2), 1:3, table[, , 1], array(1:2, 2, list(k = c("a", "b"))))) {
    expect_identical(plain(t(as.mx.ndarray(a))), t(a))
  }
  x <- as.mx.ndarray(table)
  for (perm in list(NULL, c(2, 3, 1), c("Sex", "Hair", "Eye"))) {
    expect_identical(plain(aperm(x, perm)), aperm(table, perm))
    expect_identical(plain(aperm(x, perm, resize = FALSE)), aperm(table, perm, resize = FALSE))
  }
  expect_identical(plain(mx.nd.slice(x, 1, 2)), table[, , 2, drop = FALSE])
  expect_identical(as.array(mx.nd.slice(c(a = 1, b = 2), 1, 2)), c(b = 2))
})

test_that("setting dims and names keeps the array an NDArray, and others as they were", {
  for (ctx in test_contexts()) {
    x <- t(mx.nd.array(volcano, ctx))
    y <- x
    dim(y) <- c(3, 61, 29)
    dimnames(y) <- list(letters[1:3], NULL, NULL)
    expect_identical(c(mx.nd.dtype(y), ctx(y)$device), c("float32", ctx$device))
    expect_identical(plain(y + 0), array(t(volcano), c(3, 61, 29), list(letters[1:3], NULL, NULL)))
    dim(y) <- NULL
    names(y) <- seq_along(y)
    expect_true(is.mx.ndarray(y))
    expect_identical(plain(x), t(volcano))
    expect_refused(dim(y) <- c(2, 2), "shape")
  }
})

test_that("bad views are refused", {
  x <- mx.nd.ones(c(2, 3, 4))
  expect_refused(t(x), "shape", "2 x 3 x 4")
  for (perm in list(1:2, c(1, 1, 2), c(1, 2, 4), c(1, 2, NA), "row")) {
    expect_identical(expect_refused(aperm(x, perm), "axis")$arg, "perm")
  }
  expect_identical(expect_refused(mx.nd.slice(x, -1, 2), "index")$arg, "begin")
  for (end in list(0, 5, NA, 1.5, 2:3)) {
    expect_identical(expect_refused(mx.nd.slice(x, 1, end), "index")$arg, "end")
  }
  expect_refused(mx.nd.contiguous(x, "diagonal"), "argument", "\"column\", \"row\"")
})
