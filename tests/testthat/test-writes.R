# Writes `values` into `out`, as a sum over a dimension of length 1.
write_to <- function(out, values) {
  mx.nd.sum(array(values, c(1, dim(out))), along = 1, out = out)
}

test_that("assignment never changes another variable, and keeps the type and context", {
  for (ctx in test_contexts()) {
    a <- volcano + 0
    x <- as.mx.ndarray(a, ctx, "float32")
    y <- x
    y[2, ] <- 0.1
    y[[1]] <- 5
    a[2, ] <- single(0.1)
    a[[1]] <- 5
    expect_identical(as.array(y), a)
    expect_identical(c(mx.nd.dtype(y), ctx(y)$device), c("float32", ctx$device))
    expect_identical(as.array(x), volcano)
    expect_refused(y[100, 1] <- 0, "index")
  }
})

test_that("R's data and an array that shares it never change each other", {
  a <- as.double(seq_len(5000)) + 0
  x <- as.mx.ndarray(a)
  pending <- x + a
  back <- as.array(x)
  a[[1]] <- -1
  back[[2]] <- -2
  expect_identical(as.vector(x)[1:2], c(1, 2))
  expect_identical(as.vector(pending)[1:2], c(2, 4))
  dim(x) <- 5000
  write_to(x, 0)
  expect_identical(a[1:2], c(-1, 2))
})

test_that("out = is seen by every variable and slice, but not by earlier results", {
  for (ctx in test_contexts()) {
    x <- mx.nd.ones(c(300, 4), ctx)
    same <- x
    slice <- mx.nd.slice(x, 1, 3)
    earlier <- list(x * 1, as.array(x), t(t(x)), mx.nd.copyto(x, ctx), mx.nd.contiguous(x), +x)
    expect_identical(x[[1]] + sum(unclass(x)), 1201)
    write_to(x, 7)
    expect_identical(as.array(same), matrix(7, 300, 4))
    expect_identical(as.array(slice), matrix(7, 300, 2))
    expect_identical(x[[1]] + sum(unclass(x)), 8407)
    for (result in earlier) {
      expect_identical(plain(result), matrix(1, 300, 4))
    }
    expect_identical(c(mx.nd.dtype(x), ctx(x)$device), c("float32", ctx$device))
  }
})

test_that("out = on a slice writes through to its parent", {
  for (ctx in test_contexts()) {
    x <- t(mx.nd.array(matrix(1:8, 4), ctx))
    outer <- mx.nd.slice(x, 1, 4)
    write_to(mx.nd.slice(outer, 1, 2), c(-1, -2))
    expect_identical(as.array(x), matrix(c(1, 5, 2, 6, -1, -2, 4, 8), 2))
    expect_identical(as.array(outer), as.array(x)[, 2:4])
  }
})

test_that("out = may be an input", {
  x <- mx.nd.array(matrix(1:3, 1))
  expect_identical(mx.nd.sum(x * 2, along = 1, keepdims = TRUE, out = x), x)
  expect_identical(as.vector(x), c(2, 4, 6))
})

test_that("a refused out = leaves the array as it was", {
  x <- mx.nd.ones(2, dtype = "uint8")
  expect_refused(mx.nd.sum(diag(3), along = 1, out = x), "shape", "dims 2, but the result has 3")
  expect_refused(write_to(x, c(5, NA)), "dtype", "has NA")
  expect_identical(as.array(x), c(1L, 1L))
  expect_refused(mx.nd.sum(1, out = 0), "argument", "out")
  expect_refused(mx.nd.sum(1, out = structure(0, class = "MXNDArray")), "argument", "out")
})
