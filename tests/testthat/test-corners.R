test_that("the class says what kind of array it is, however the array was made", {
  implicit <- function(a) c("MXNDArray", if (is.array(a)) class(a), if (!is.logical(a)) "numeric")
  a <- array(1:6 + 0, c(2, 1, 3))
  calls <- alist(
    x, x > 1, x[, 1, ], x[, 1, 1], drop(x), drop(x[1, , , drop = FALSE]), t(x[, 1, 1]), c(x),
    is.na(x[, 1, ]), -x[, 1, ], `dim<-`(x, NULL), `dim<-`(x, 6), `dim<-`(x, 2:3), colSums(x),
    replace(x > 1, 1, 2), cbind(c(x), 1), unserialize(serialize(x[, 1, ], NULL))
  )
  for (ctx in test_contexts()) {
    for (call in calls) {
      got <- eval(call, list(x = as.mx.ndarray(a, ctx)))
      want <- eval(call, list(x = a))
      expect_true(is.mx.ndarray(got))
      expect_identical(class(got), implicit(want), info = deparse1(call))
      expect_same(got, want)
    }
  }
})

test_that("arrays that the first release saved get today's class", {
  saved <- readRDS(test_path("fixtures", "state-v1.rds"))
  classes <- unique(lapply(Filter(is.mx.ndarray, saved), class))
  expect_setequal(
    classes,
    list(c("MXNDArray", "matrix", "array", "numeric"), c("MXNDArray", "matrix", "array"))
  )
})

test_that("drop() keeps names as base R does", {
  shapes <- list(c(1, 3), c(1, 1), c(2, 1, 3), 1, 3, c(2, 2))
  for (ctx in test_contexts()) {
    for (dims in shapes) {
      a <- array(seq_len(prod(dims)), dims, lapply(dims, function(n) letters[seq_len(n)]))
      expect_same(drop(as.mx.ndarray(a, ctx)), drop(a))
    }
  }
})

test_that("complex and text operands, and other corners, give base R's answer", {
  calls <- alist(
    v * 1i, 2i + m, v == 1 + 0i, m %*% (v * 1i), sum(v, 1i), log(v, 2i), v == "1", "1.5" < m,
    max(v * 5, "3"), kronecker(v, m), m %x% v, kronecker(v, v), base::pmax(v > 1, FALSE),
    base::pmin(TRUE, v > 1), base::pmax(v > 1, v > 5), base::pmin(m > 1, NA, na.rm = TRUE),
    `[<-`(v, 1, 9),
    `[[<-`(m, 1, 2, 9), methods::as(m, "matrix"), methods::as(v, "numeric"), all.equal(c(1, 2), v),
    split(v, 2:1), stats::mahalanobis(v, 1:2 / 2, diag(2)), stats::ave(v, c(1, 1))
  )
  plain_values <- list(v = c(1, 2), m = matrix(c(2, 0, 1, 3), 2))
  withr::local_pdf(NULL)
  for (ctx in test_contexts()) {
    arrays <- lapply(plain_values, as.mx.ndarray, ctx)
    for (call in c(calls, quote(barplot(v)), quote(barplot(m)))) {
      expect_identical(plain(eval(call, arrays)), eval(call, plain_values), info = deparse1(call))
    }
  }
})

test_that("an error in an argument keeps its class", {
  x <- as.mx.ndarray(diag(2))
  theirs <- errorCondition("no", class = "theirs")
  no <- function(...) stop(theirs)
  calls <- alist(
    outer(1, no()), ifelse(x > 0, no(), 1), apply(x, 1, no), apply(x, no(), sum), colSums(x, no()),
    sweep(x, 1, no()), rank(x, no()), var(x, no()), which(x > 0, no()), max.col(x, no()), x[no()],
    head(x, no()), solve(x, no()), quantile(x, no()), rep(x, no()), `dim<-`(x, no()), 1 %in% no()
  )
  # The generic for kronecker() is that of the methods package, and sapply() starts with `FUN`.
  masks <- setdiff(names(mask_arguments), c("kronecker", "sapply"))
  first <- lapply(masks, function(name) as.call(list(as.name(name), quote(no()))))
  for (call in c(calls, first)) {
    expect_identical(tryCatch(eval(call), error = identity), theirs, info = deparse1(call))
  }
})

test_that("the masks work beside bit64, Matrix and float, attached in any order", {
  skip_on_cran()
  for (package in c("bit64", "Matrix", "float")) {
    skip_if_not_installed(package)
  }
  code <- quote({
    long <- bit64::as.integer64(c(5, 6, 7, 8))
    dim(long) <- c(2, 2)
    others <- list(long, Matrix::Matrix(diag(2) + 1), float::fl(diag(2) + 1), diag(2))
    calls <- alist(
      colSums(x), rowSums(x), rank(c(x)), x %in% 6, match(c(x), 6), drop(x), sweep(x, 1, 1)
    )
    answer <- function(call, x) tryCatch(format(eval(call)), error = function(cnd) "fails")
    answers <- lapply(others, function(x) lapply(calls, answer, x))
    native <- if ("package:mxnd" %in% search()) {
      x <- mx.nd.array(matrix(0.1, 1, 2))
      c(is.mx.ndarray(colSums(x)), is.mx.ndarray(drop(x)), x %in% 0.1)
    }
    list(answers = answers, native = native)
  })
  for (others in list(c("bit64", "Matrix", "float"), c("float", "Matrix", "bit64"))) {
    want <- in_new_process(code, attach = others)$answers
    for (place in 0:3) {
      got <- in_new_process(code, attach = append(others, "mxnd", place))
      expect_identical(got, list(answers = want, native = rep(TRUE, 4)), info = place)
    }
  }
})

test_that("work does not grow with the square of the arguments, or with a view's extent", {
  for (ctx in test_contexts()) {
    rows <- rep(list(as.mx.ndarray(c(1, 2), ctx)), 20000)
    expect_same(do.call(rbind, rows), matrix(c(1, 2), 20000, 2, byrow = TRUE))
    expect_same(do.call(cbind, rows), matrix(c(1, 2), 2, 20000))
    # Neither this view nor a stand-in for it would fit in memory.
    huge <- mx.nd.broadcast.to(mx.nd.ones(c(1, 1), ctx), shape = c(1e6, 1e6))
    expect_identical(
      c(huge[[5, 7]], huge[[1e12]], (huge + 1)[[1e6, 2]], sum(huge[1:2, 3])),
      c(1, 1, 2, 2)
    )
    x <- as.mx.ndarray(sin(1:500), ctx)
    before <- ffi_call_count()
    expect_identical(
      stats::wilcox.test(x, -x)$p.value,
      stats::wilcox.test(sin(1:500), -sin(1:500))$p.value
    )
    expect_equal(stats::cor(x, x^3, method = "spearman"), 1)
    expect_identical(mapply(`*`, x, x), sin(1:500)^2)
    expect_identical(Position(function(v) v > 1, x), NA_integer_)
    expect_lt(ffi_call_count() - before, 300)
  }
})

test_that("the package can be unloaded and loaded again", {
  skip_if_not_installed("pkgload")
  sums <- in_new_process(quote({
    old <- mx.nd.ones(1e5) + 1
    shown <- as.array(mx.nd.ones(1e5))
    for (round in 1:2) {
      pkgload::unload("mxnd")
      gc()
      library(mxnd)
    }
    new <- unserialize(serialize(mx.nd.ones(9), NULL))
    c(sum(new), sum(colSums(mx.nd.ones(c(2, 2)))), sum(old), sum(old * 2), sum(shown))
  }))
  expect_identical(sums, c(9, 4, 2e5, 4e5, 1e5))
})
