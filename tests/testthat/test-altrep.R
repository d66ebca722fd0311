test_that("base R's C code reads the right values", {
  for (ctx in test_contexts()) {
    for (dtype in c("float32", "float64", "int16")) {
      x <- t(mx.nd.array(t(volcano), ctx, dtype)) + 0L
      expect_equal(.subset(x, 3, 4), volcano[3, 4])
      expect_equal(.subset(x, 1:87, 2), volcano[, 2])
      expect_equal(base::colMeans(x), colMeans(volcano))
      expect_equal(stats::cor(x), stats::cor(volcano))
      expect_equal(base::which(x > 190), which(volcano > 190))
    }
    expect_identical(if (mx.nd.ones(1, ctx) > 0) "yes", "yes")
  }
})

test_that("R writes to its duplicate of an array, and never to the array", {
  for (ctx in test_contexts()) {
    for (a in list(c(1.5, 2), 1:2, c(TRUE, TRUE), as.double(1:5000))) {
      x <- as.mx.ndarray(a, ctx)
      bare <- unclass(x)
      bare[[1]] <- NA
      written <- x
      class(written) <- NULL
      written[2] <- NA
      class(written) <- "MXNDArray"
      expect_identical(bare, replace(a, 1, NA))
      expect_same(written * 1L, replace(a, 2, NA) * 1L)
      expect_identical(as.array(x), a)
    }
  }
})

test_that("a duplicate that was only read, or given new dims, keeps its dtype", {
  x <- mx.nd.array(c(1, 2, 3, 4))
  y <- x
  attr(y, "dim") <- c(2L, 2L)
  expect_identical(base::colSums(y), c(3, 7))
  expect_identical(mx.nd.dtype(y), "float32")
  expect_identical(as.array(t(y)), matrix(c(1, 3, 2, 4), 2))
  expect_identical(dim(x), 4L)
})

test_that("the class on ordinary data is accepted by methods", {
  x <- structure(volcano, class = "MXNDArray")
  expect_false(is.mx.ndarray(x))
  expect_identical(as.array(t(x) + 1), t(volcano) + 1)
  expect_identical(as.array(x), volcano)
  expect_identical(sum(x), sum(volcano))
  expect_identical(capture.output(x), capture.output(volcano))
  expect_identical(as.array(drop(mx.nd.ones(c(1, 100))) * 2), rep(2, 100))
})

test_that("the class on complex data is left to base R", {
  want <- stats::fft(volcano)
  x <- structure(want, class = "MXNDArray")
  uses <- list(
    function(z) z * 2,
    `-`,
    sqrt,
    is.na,
    sum,
    mean,
    t,
    aperm,
    as.vector,
    as.array,
    function(z) `dim<-`(z, NULL),
    function(z) replace(z, 1, 0)
  )
  for (use in uses) {
    expect_identical(use(x), use(want))
  }
  expect_identical(as.array(Mod(stats::fft(as.mx.ndarray(volcano))) + 0), Mod(want))
})

test_that("an array that R has wrapped keeps its dtype and context", {
  for (ctx in test_contexts()) {
    x <- mx.nd.array(volcano, ctx)
    attr(x, "unit") <- "m"
    expect_identical(
      list(mx.nd.dtype(x + 1), ctx(x + 1), attr(x + 1, "unit")),
      list("float32", ctx, "m")
    )
  }
})

test_that("base R reads float64 where it lies, and a few elements of any type need no copy", {
  a <- stats::runif(1e5)
  x <- as.mx.ndarray(a, mx.cpu())
  gc()
  before <- mx.memory()
  expect_identical(stats::cor(x, a), stats::cor(a, a))
  expect_identical(mx.memory()[c("live", "fallback")], before[c("live", "fallback")])
  shared <- as.mx.ndarray(a, copy = FALSE)
  expect_identical(stats::cor(shared, a), stats::cor(a, a))
  expect_identical(mx.memory()[c("live", "fallback")], before[c("live", "fallback")])
  expect_identical(mx.memory()$borrowed - before$borrowed, 8e5)
  for (ctx in test_contexts()) {
    narrow <- as.mx.ndarray(a, ctx, "float32")
    copied <- mx.memory()$fallback
    expect_identical(.subset(narrow, 5:7), single(a[5:7]))
    expect_identical(mx.memory()$fallback, copied)
    expect_identical(.subset(narrow, seq_along(a)), single(a))
    expect_identical(mx.memory()$fallback, copied + 8e5)
  }
})

test_that("shared memory outlives whoever it came from", {
  base <- stats::runif(1e5)
  # When an attribute of a shared vector is set, R puts the vector in an ALTREP wrapper, which may
  # later let go of that data.
  wrapper <- local({
    inner <- base + 0
    `dim<-`(inner, c(1000, 100))
  })
  x <- as.mx.ndarray(wrapper)
  values <- as.array(mx.nd.array(base, mx.cpu(), "float64") * 1)
  colSums(wrapper)
  gc()
  noise <- lapply(1:20, function(i) list(rep(0, 1e5), mx.nd.zeros(1e5, dtype = "float64")))
  expect_length(noise, 20)
  expect_identical(as.vector(x), base)
  expect_identical(values, base)
})

test_that("arrays survive a collection at every allocation", {
  m <- matrix(1:6, 2, dimnames = list(r = c("a", "b"), NULL))
  gctorture(TRUE)
  got <- tryCatch(
    list(plain(unserialize(serialize(mx.nd.slice(t(as.mx.ndarray(m)) * 2L, 0, 1), NULL)))),
    finally = gctorture(FALSE)
  )
  expect_identical(got[[1]], t(m)[, 1, drop = FALSE] * 2L)
})
