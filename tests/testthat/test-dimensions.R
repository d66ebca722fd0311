cube <- array(seq_len(12) + 0, c(2, 2, 3), list(lon = c("w", "e"), lat = c("s", "n"), day = 1:3))

test_that("broadcasting refuses to pair dimensions whose names differ", {
  for (ctx in test_contexts()) {
    for (a in list(cube, array(cube, c(lon = 2, lat = 2, day = 3)))) {
      x <- as.mx.ndarray(a, ctx)
      expect_refused(x - mx.nd.mean(x, along = c(1, 3)), "shape", "\"lon\" with \"lat\"")
      expect_refused(mx.nd.sd(x, along = c(1, 3)) > x, "shape", "\"lat\" with \"lon\"")
      expect_same(x - mx.nd.mean(x, along = 3), a - c(rowMeans(a, dims = 2)))
      expect_same(x - mx.nd.mean(x, along = 1, keepdims = TRUE), a - rep(colMeans(a), each = 2))
      # Base R does arithmetic on arrays of the same dims, whatever their dimensions are called.
      expect_same(x + aperm(x, c(2, 1, 3)), a + aperm(a, c(2, 1, 3)))
    }
  }
})

test_that("the names of dims survive as they do in base R", {
  a <- array(seq_len(24) + 0, c(lon = 2, lat = 3, day = 4))
  calls <- alist(
    x * 2, 2 > x, x + x, array(1, c(2, 3, 4)) + x, x + array(1, c(2, 3, 4)), -x, sqrt(x), is.na(x),
    x[, 1:2, ], x[, 1, ], x[, 1, , drop = FALSE], x[-1, , , drop = FALSE], x[], t(x[, , 1]),
    aperm(x), aperm(x, c(2, 1, 3)), replace(x, 1, 0), ifelse(x > 1, x, 0), colSums(x),
    rowMeans(x, dims = 2), apply(x, 1:2, sum), apply(x, c(3, 1), max), apply(x, 2:3, cumsum),
    sweep(x, 2, 1:3), drop(x[, 1, , drop = FALSE]), cbind(x[, , 1], 1), x[, , 1] %*% t(x[, , 2]),
    outer(x[, , 1], 1:2), scale(x[, , 1]), round(x), `dim<-`(x, c(a = 6, b = 4)), head(x, 1),
    `dimnames<-`(x, NULL), diff(x[, , 1]), unserialize(serialize(x, NULL))
  )
  for (ctx in test_contexts()) {
    for (call in calls) {
      got <- eval(call, list(x = as.mx.ndarray(a, ctx)))
      expect_identical(dim(got), dim(eval(call, list(x = a))), info = deparse1(call))
    }
    expect_identical(dim(mx.nd.array(a, ctx)), dim(a))
    expect_identical(dim(mx.nd.sum(as.mx.ndarray(a, ctx), along = 2)), dim(a)[-2])
  }
})

test_that("operators that take `along` keep dimnames", {
  unnamed_days <- replace(dimnames(cube), 3, list(NULL))
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(cube, ctx)
    expect_same(mx.nd.flip(x, along = c(1, 3)), cube[2:1, , 3:1])
    expect_same(mx.nd.concat(list(x, x[, , 2:3]), along = 3), cube[, , c(1:3, 2:3)])
    expect_identical(dimnames(mx.nd.concat(list(unname(x), x), along = 1))$lon, c("", "", "w", "e"))
    expect_same(mx.nd.split(x, 3, along = 3)[[2]], cube[, , 2, drop = FALSE])
    expect_same(mx.nd.split(x, 3, along = 3, squeeze_axis = TRUE)[[2]], cube[, , 2])
    stacked <- mx.nd.stack(list(a = x, b = x), along = 2)
    expect_identical(dimnames(stacked), append(dimnames(cube), list(c("a", "b")), 1))
    for (f in list(mx.nd.sort, mx.nd.argsort, mx.nd.topk, mx.nd.order)) {
      expect_identical(dimnames(f(x, along = 3)), unnamed_days)
    }
    for (f in list(mx.nd.cumsum, mx.nd.softmax)) {
      expect_identical(dimnames(f(x, along = 3)), dimnames(cube))
    }
  }
})

test_that("`along` takes the names of dimensions", {
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(cube, ctx)
    for (f in list(mx.nd.sum, mx.nd.sd, mx.nd.flip, mx.nd.which.max, mx.nd.order)) {
      expect_same(f(x, along = "lat"), plain(f(x, along = 2)))
      expect_refused(f(x, along = "depth"), "axis", "\"depth\".*\"lon\", \"lat\", \"day\"")
    }
    expect_identical(dim(mx.nd.concat(list(x, x), along = "day")), c(2L, 2L, 6L))
    expect_same(mx.nd.max(x, along = c("day", "lon")), array(c(10, 12), 2, dimnames(cube)[2]))
  }
})

test_that("base R's generics refuse `along`, and name the function that takes it", {
  x <- as.mx.ndarray(cube)
  for (name in c("sum", "prod", "min", "max", "mean", "median", "quantile", "sort")) {
    expect_refused(get(name)(x, along = 3), "argument", paste0("`mx.nd.", name, "\\(\\)`"))
    expect_refused(get(name)(x, axis = 0, na.rm = TRUE), "argument", "`axis`")
  }
  for (name in c("range", "any", "all", "diff", "unique", "summary", "weighted.mean", "colSums")) {
    expect_refused(get(name)(x, along = 3), "argument", "along")
  }
})
