a <- array(as.double(1:24), 2:4)
m <- matrix(as.double(1:6), 2)

test_that("axes count from the last dimension, and vectors are reversed unless written as text", {
  expect_same(mx.nd.sum(a, axis = 0), rowSums(a, dims = 2))
  expect_same(mx.nd.sum(a, axis = "(0, 1)"), array(rowSums(a)))
  expect_same(mx.nd.transpose(a, axes = c(1, 2, 0)), aperm(a, 3 - c(1, 2, 0)))
  expect_same(mx.nd.transpose(a, axes = "(0,2,1)"), aperm(a, c(2, 1, 3)))
  expect_identical(dim(mx.nd.reshape(a, c(2, 3, 2, 2, -4))), c(2L, 3L, 2L, 2L))
  expect_identical(dim(mx.nd.reshape(a, "(-1, 2)")), c(2L, 12L))
  expect_same(mx.nd.slice.axis(a, 0, 1, "None"), a[, , 2:4])
  expect_same(mx.nd.sum(a, axis = "None", keepdims = "True"), array(300, c(1, 1, 1)))
  expect_same(mx.nd.dot(m, t(m)), t(m) %*% m)
})

test_that("`along` counts R's dimensions, and `na.rm` leaves values out", {
  gaps <- replace(m, 3, NA)
  expect_same(mx.nd.mean(gaps, along = 1, na.rm = TRUE), array(colMeans(gaps, na.rm = TRUE)))
  expect_same(mx.nd.max(gaps, along = 2), array(c(NA, 6)))
  expect_same(mx.nd.argmax(gaps, along = 2, na.rm = TRUE), array(c(2, 2)))
  expect_same(mx.nd.softmax(m, along = 2), exp(m) / rowSums(exp(m)), 1e-6)
  expect_same(mx.nd.sort(-m, along = 2), -m[, 3:1])
  expect_same(mx.nd.cumsum(m, along = 1), apply(m, 2, cumsum))
  expect_same(mx.nd.flip(m, along = 1), m[2:1, ])
  expect_same(mx.nd.concat(list(m, -m), along = 1), rbind(m, -m))
  expect_same(mx.nd.stack(list(m, -m), along = 3), array(c(m, -m), c(2, 3, 2)))
  expect_same(mx.nd.split(m, 2, along = 1)[[2]], m[2, , drop = FALSE])
  expect_refused(mx.nd.sum(m, axis = 0, along = 1), "axis", "both")
})

test_that("several inputs come as a list or through c(), and several outputs as a list", {
  for (ctx in test_contexts()) {
    x <- mx.nd.array(m, ctx)
    y <- mx.nd.array(m[, 1:2], ctx)
    expect_same(mx.nd.concat(data = c(x, y), num.args = 2, dim = 0), cbind(m, m[, 1:2]))
    expect_same(mx.nd.concat(list(x, m), dim = 1), rbind(m, m))
    expect_same(mx.nd.add.n(c(x, x, x)), 3 * m)
    expect_same(mx.nd.stack(c(x)), array(m, c(2, 3, 1)))
    expect_same(c(x, y), c(m, m[, 1:2]))
    expect_null(names(mx.nd.split(x, 3, 0)))
    expect_same(mx.nd.split(x, 1), m)
    expect_refused(mx.nd.concat(list(x, x), num_args = 3), "argument", "`num_args`")
  }
})

test_that("an underscore in an argument may be a dot", {
  expect_same(mx.nd.clip(m, a.min = 2, a_max = 5), pmin(pmax(m, 2), 5))
  expect_same(mx.nd.slice.like(m, shape.like = diag(2)), m[, 1:2])
  expect_refused(mx.nd.clip(m, a.min = 2, a_min = 1, a_max = 5), "argument", "both")
  expect_refused(mx.nd.clip(m, 1, 2, colour = 3), "argument", "`colour`")
})

test_that("the operators that MXNet's R package lacked are there", {
  for (ctx in test_contexts()) {
    expect_same(mx.nd.arange(4, ctx = ctx), array(c(0, 1, 2, 3)))
    expect_same(mx.nd.arange(5, 1, -2, 2, ctx, "int32"), array(c(5L, 5L, 3L, 3L)))
    expect_same(mx.nd.eye(3, ctx = ctx), diag(3))
    expect_same(mx.nd.eye(2, 3, 1, ctx), rbind(0, diag(2)))
    expect_same(mx.nd.full(c(2, 3), NA, ctx), matrix(NA_real_, 2, 3))
    expect_identical(ctx(mx.nd.full(3, 7, ctx, "int8")), ctx)
    expect_same(mx.nd.maximum(mx.nd.array(m, ctx), 3), pmax(m, 3))
    expect_same(mx.nd.minimum(c(2, 5), mx.nd.array(m, ctx)), pmin(m, c(2, 5)))
  }
  expect_refused(mx.nd.arange(0, 1, 0), "argument", "`step`")
  expect_refused(mx.nd.full(2, 300, dtype = "uint8"), "dtype", "`val`")
})

test_that("the unexported helpers of old scripts work", {
  x <- mx.nd.internal.array(m, mx.cpu())
  expect_identical(mx.nd.internal.as.array(x), m)
  expect_identical(mx.nd.internal.dim(x), 2:3)
  expect_identical(mx.nd.internal.length(x), 6L)
  expect_identical(mx.nd.internal.ctx(x), mx.cpu())
  expect_same(mx.nd.internal.dispatch.Ops("-", 1, x), 1 - m)
  expect_same(mx.nd.internal.mul(x, x), m * m)
  expect_same(mx.nd.internal.plus.scalar(x, 2), m + 2)
  expect_same(mx.nd.internal.rminus.scalar(x, 2), 2 - m)
  expect_same(mx.nd.internal.rdiv.scalar(x, scalar = 60), 60 / m)
  out <- mx.nd.internal.empty.array(2:3, mx.cpu())
  mx.nd.internal.set.value(7, out = out)
  expect_same(out, m * 0 + 7)
  mx.nd.internal.copyto(x, out = out)
  expect_same(out, m)
  file <- withr::local_tempfile()
  mx.nd.internal.save(list(x = x), file)
  expect_same(mx.nd.internal.load(file)$x, m)
})

test_that("dimnames go where their dimensions do", {
  named <- array(a, dim(a), list(i = c("p", "q"), j = NULL, k = letters[1:4]))
  expect_same(mx.nd.square(named), named^2)
  expect_same(mx.nd.transpose(named), aperm(named))
  expect_same(mx.nd.max(named, along = 2), apply(named, c(1, 3), max))
})

test_that("`out` may be an input or a slice, and earlier results keep their values", {
  on_each_back_end(function(ctx) {
    x <- mx.nd.array(m, ctx)
    alias <- x
    earlier <- x + 1
    mx.nd.square(x, out = x)
    mx.nd.flip(mx.nd.slice(x, 0, 2), axis = 0, out = mx.nd.slice(x, 1, 3))
    expect_same(alias, m[, c(1, 2, 1)]^2)
    expect_same(earlier, m + 1)
    mx.nd.split(x, 3, 0, out = lapply(2:0, function(k) mx.nd.slice(x, k, k + 1))[c(2, 1, 3)])
    expect_same(x, m[, c(1, 1, 2)]^2)
  })
})

test_that("an `out` that does not suit is refused, and none is changed", {
  good <- mx.nd.zeros(3)
  bad <- mx.nd.zeros(2)
  expect_refused(mx.nd.moments(m, along = 1, out = list(good, bad)), "shape", "`out`")
  expect_refused(mx.nd.moments(m, along = 1, out = good), "argument", "each of 2")
  expect_refused(mx.nd.abs(m, out = m), "argument", "`out`")
  small <- mx.nd.zeros(2:3, dtype = "uint8")
  expect_refused(mx.nd.negative(m, out = small), "dtype", "`out`")
  expect_identical(sum(good, bad, small), 0)
})

test_that("bad arguments are named, with R's dims", {
  expect_refused(mx.nd.sum(a, axis = 3), "axis", "`axis`.*2 x 3 x 4")
  expect_refused(mx.nd.dot(m, m), "shape", "`rhs` has dims 2 x 3")
  expect_refused(mx.nd.reshape(a), "argument", "`shape` is missing")
  expect_refused(mx.nd.reshape(a, c(5, -1)), "shape", "`shape`.*2 x 3 x 4")
  expect_refused(mx.nd.broadcast.add(m, t(m)), "shape", "`rhs` has dims 3 x 2")
  expect_refused(mx.nd.elemwise.add(m, 1:2), "shape", "`rhs`")
  expect_refused(mx.nd.concat(list(m, t(m))), "shape", "array 2")
  expect_refused(mx.nd.take(m, 3, mode = "raise"), "index", "`indices`")
  expect_refused(mx.nd.Activation(m, "%s"), "argument", "`act_type`.*%s")
  expect_refused(mx.nd.abs("1"), "dtype", "`data`")
  expect_refused(mx.nd.linalg.inverse(matrix(1, 2, 2)), "argument", "singular")
  expect_refused(mx.nd.linalg.potrf(-diag(2)), "argument", "positive definite")
  expect_identical(expect_refused(mx.nd.exp(), "argument")$call, quote(mx.nd.exp()))
})

test_that("no argument makes an operator panic", {
  withr::local_seed(1)
  values <- list(m, a, 1:3, 0, 1, -1, 2.5, 1e300, NA, TRUE, "None", "?", double(), list(m, a), sum)
  values <- c(values, list(matrix(0, 0, 2), diag(2), c(0, 0), mx.nd.ones(2:1, dtype = "int8")))
  for (case in c(registry_cases(), rep(recorded("mxnet-random.jsonl"), 5))) {
    args <- recorded_arguments(case, function(values, dtype) mx.nd.array(values, dtype = dtype))
    args[intersect(names(args), "shape")] <- list(2:3)
    faults <- replicate(4, {
      changed <- replace(args, pick(setdiff(names(formals(case$op)), "...")), list(pick(values)))
      tryCatch(
        suppressWarnings(lapply(as_outputs(do.call(case$op, changed)), mx.nd.wait))[0],
        mxnd_error_internal = function(cnd) paste(case$op, conditionMessage(cnd)),
        mxnd_error = function(cnd) NULL
      )
    })
    expect_null(unlist(faults))
  }
})

test_that("an index that float32 would round is an error", {
  for (ctx in test_contexts()) {
    x <- mx.nd.arange(2^24 + 2, ctx = ctx, dtype = "int32") == 2^24 + 1
    expect_refused(mx.nd.argmax(x), "dtype", "mx.nd.order")
    expect_same(mx.nd.argmin(x), array(0))
    expect_same(mx.nd.argmax(mx.nd.cast(x, "float64")), array(2^24 + 1))
  }
})
