test_that("regular ranges are views", {
  for (ctx in test_contexts()) {
    x <- mx.nd.array(volcano, ctx)
    gc()
    before <- mx.memory()$live
    views <- list(x[2:80, ], x[seq(87, 1, by = -2), -1], x[, 7], x[7, ], rev(x[, 1]), head(x, 3))
    expect_lte(mx.memory()$live, before)
    expect_identical(lapply(views, mx.nd.strides), list(c(1, 87), c(-2, 87), 1, 87, -1, c(1, 87)))
    expect_identical(plain(views[[2]]), volcano[seq(87, 1, by = -2), -1])
  }
})

test_that("large gathers and scatters of every element size match base R", {
  withr::local_seed(1)
  a <- matrix(sample.int(200, 700 * 900, TRUE), 700)
  rows <- sample.int(700, 1000, TRUE)
  columns <- sample.int(900, 400)
  value <- sample.int(100, 1000 * 400, TRUE)
  for (ctx in test_contexts()) {
    for (dtype in c("uint8", "int16", "float32", "float64")) {
      x <- t(as.mx.ndarray(t(a), ctx, dtype))
      nd <- function(values) as.mx.ndarray(values, ctx, dtype)
      same <- function(got, want) expect_true(identical(as.integer(got), c(want)), label = dtype)
      same(x[as.mx.ndarray(rows, ctx), columns], a[rows, columns])
      same(x[x > 100], a[a > 100])
      same(x[c(5, NA, 1e6)], a[c(5, NA, 1e6)])
      same(x[as.mx.ndarray(cbind(rows, rows), ctx)], a[cbind(rows, rows)])
      same(`[<-`(x, rows, columns, value = nd(value)), `[<-`(a, rows, columns, value = value))
      same(`[<-`(x, x > 100, value = x[x > 100] - 99L), `[<-`(a, a > 100, value = a[a > 100] - 99L))
      same(`[<-`(x, 700:1, , value = x), a[700:1, ])
      same(rbind(x, x[1, ], 5L), rbind(a, a[1, ], 5L))
    }
  }
})

test_that("assignment keeps a narrow type where it plainly can", {
  dtype_after <- function(dtype, value) mx.nd.dtype(replace(mx.nd.ones(3, dtype = dtype), 2, value))
  expect_identical(dtype_after("uint8", 200L), "uint8")
  expect_identical(dtype_after("uint8", 300L), "int32")
  expect_identical(dtype_after("uint8", NA), "int32")
  expect_identical(dtype_after("uint8", 0.5), "float64")
  expect_identical(dtype_after("float16", 0.1), "float16")
  expect_identical(dtype_after("float32", 0.1), "float32")
  expect_identical(dtype_after("float32", as.mx.ndarray(0.1)), "float64")
  expect_identical(dtype_after("int64", 2), "int64")
  expect_identical(replace(as.mx.ndarray(1:2), 2, "a"), c("1", "a"))
})

test_that("every earlier version keeps its values when assignments reuse a buffer", {
  on_each_back_end(function(ctx) {
    a <- matrix(as.double(1:20000), 100)
    x <- as.mx.ndarray(a, ctx)
    kept <- list()
    for (step in 1:150) {
      i <- sample.int(100, 1)
      j <- sample.int(199, 1)
      rows <- sample.int(100, 5, TRUE)
      change <- pick(expression(
        v[i, j] <- step,
        v[, j] <- v[, j + 1] + 1,
        v[i, ] <- -v[101 - i, ],
        v[rows, j] <- v[1:5],
        v[2:100] <- v[1:99],
        v[[i]] <- v[[j]],
        v[v == i] <- 0
      ))
      run <- function(v) {
        eval(bquote({
          .(change)
          v
        }))
      }
      a <- run(a)
      x <- run(x)
      look <- pick(list(identity, t, function(v) v * 2, function(v) v[, 3:150], plain, function(v) {
        v[rows, 1]
      }))
      if (step %% 3 == 0) kept[[length(kept) + 1]] <- list(look(x), look(a))
    }
    for (pair in c(list(list(x, a)), sample(kept))) {
      expect_true(identical(plain(pair[[1]]), pair[[2]]))
    }
  })
})

test_that("assigning in a loop does not copy the array at each step", {
  for (ctx in test_contexts()) {
    first <- x <- mx.nd.zeros(c(1000, 1000), ctx)
    gc()
    before <- mx.memory()$live
    versions <- list()
    for (j in 2:200) {
      x[, j] <- x[, j - 1] + 1
      x[j] <- x[j - 1] + 1
      # If each assignment made a copy, keeping the versions would keep all those copies alive.
      versions[[j]] <- x
    }
    expect_lt(mx.memory()$live - before, 3 * 4e6)
    expect_identical(c(x[[200]], x[[1, 200]], sum(first), max(versions[[50]])), c(199, 199, 0, 49))
  }
})

test_that("a long line of versions is freed without recursion", {
  first <- x <- mx.nd.zeros(2^22, mx.cpu(), "float64")
  for (i in 1:30000) {
    x[[i]] <- 1
  }
  expect_identical(sum(x), 30000)
  rm(x)
  gc()
  rm(first)
  gc()
  expect_identical(sum(mx.nd.ones(3)), 3)
})

test_that("bad subscripts are index errors, and change nothing", {
  x <- as.mx.ndarray(matrix(1:6, 2))
  expect_refused(x[3, 1], "index", "out of bounds")
  expect_refused(x[c(-1, 1), ], "index", "negative subscripts")
  expect_refused(x[1, 1, 1], "index", "number of dimensions")
  expect_refused(x[list(1)], "index", "list")
  expect_refused(x[[7]], "index", "out of bounds")
  expect_refused(x[, 1] <- 1:3, "index", "not a multiple")
  expect_refused(x[1] <- integer(), "index", "length zero")
  expect_identical(as.array(x), matrix(1:6, 2))
})

test_that("subscripts passed on through other functions may be empty", {
  rows <- function(x, ...) x[...]
  maybe <- function(x, i, j) x[i, j]
  x <- as.mx.ndarray(volcano)
  expect_identical(plain(rows(x, 2, )), volcano[2, ])
  expect_identical(plain(maybe(x, j = 3)), volcano[, 3])
})

test_that("vectors longer than 2^31 work", {
  skip_if(Sys.getenv("MXND_SANITIZER") == "valgrind", "too slow under valgrind")
  skip_on_cran()
  n <- 2^31 + 10
  for (ctx in test_contexts()) {
    x <- mx.nd.zeros(n, ctx, "uint8")
    x[c(n, 3, n - 2)] <- as.mx.ndarray(c(7, 1, 5), dtype = "uint8")
    expect_identical(length(x), n)
    expect_identical(c(sum(x + 1L), x[[n]], .subset(x, n - 2)), c(n + 13, 7, 5))
    expect_identical(plain(x[(n - 2):n]), c(5L, 0L, 7L))
    expect_identical(as.vector(mx.nd.which.max(x)), n)
    rm(x)
    gc()
  }
  mx.memory(release = TRUE)
})

test_that("usual subscripts, joins, products and totals take one call of Rust, and match base R", {
  calls <- alist(
    m[3], m[2:7], m[9:2], m[2, 3], m[, 2], m[2:3, ], m[c(4, 2), 3:1], m[1.9, c(1.5, 2.5)], m[[5]],
    m[[2, 3]], v[2:3], lone[2:3], lone[2], cube[, 2, ], cube[1, 2, ], `[<-`(m, 2, , value = 7),
    `[<-`(m, 1:2, 2:3, value = 1:4), `[<-`(m, 3, value = NA), colSums(m), rowMeans(cube, dims = 2),
    any(mask), all(mask, na.rm = TRUE), drop(row), m[-1, ], m[-c(4, 1, 9), -2],
    m[c(4, 1:3), c(1, 1:2)], m[c(3, 1, 4, 1), ], m[2, , drop = FALSE], m[v], m[, v], v[lone],
    lone[-1], pair[mask], `[<-`(m, c(1, 3, 1, 4), 2, value = 0), `[<-`(pair, mask, value = 0),
    `dim<-`(m, c(2, 6)), c(v, m, 1L), cbind(v, 1, b = v), rbind(m, v), sweep(m, 2, v),
    sweep(cube, 1, 1:2, `>`), outer(v, 1:2), outer(1:2, v, "-"), max.col(m, "last"), mean(m), t(m)
  )
  products <- alist(m %*% v, 1:4 %*% m, v %*% v, crossprod(m, 1:4), crossprod(v), tcrossprod(m))
  values <- list(m = matrix(1:12 + 0, 4), v = c(1, 2, 3), lone = array(1:3), row = t(1:3))
  values <- c(values, list(cube = array(1:24, 2:4), mask = c(TRUE, NA), pair = c(5, 6)))
  for (ctx in test_contexts()) {
    arrays <- lapply(values, as.mx.ndarray, ctx)
    for (call in c(calls, if (getRversion() >= "4.4.0") products)) {
      before <- ffi_call_count()
      got <- eval(call, arrays)
      expect_identical(ffi_call_count() - before, 1, info = deparse1(call))
      expect_same(got, eval(call, values), info = deparse1(call))
    }
    expect_refused(arrays$m[quote(f()), 1], "index")
  }
})

test_that("subscripts by number and by name keep the labels that base R keeps", {
  withr::local_seed(15)
  latin <- iconv("\u00e9", "UTF-8", "latin1")
  pool <- c(letters[1:5], "", NA, "NA", "\u00e9", latin)
  some_names <- function(extent) if (stats::runif(1) < 0.7) sample(pool, extent, TRUE)
  subscript <- function(extent, names) {
    known <- names[!is.na(names) & nzchar(names)]
    pick(list(
      TRUE, seq_len(extent), rev(seq_len(extent)), sample.int(extent, 1),
      sample.int(extent, 7, TRUE), if (extent > 1) -sample.int(extent, 1) else 1,
      if (length(known) > 0) known[sample.int(length(known), pick(c(1, 2, 9)), TRUE)] else 1
    ))
  }
  for (ctx in test_contexts()) {
    for (case in 1:600) {
      dims <- sample(c(1, 1, 2, 6), sample.int(3, 1), TRUE)
      labels <- lapply(dims, some_names)
      names(labels) <- if (case %% 2 == 0) c("i", "j", "k")[seq_along(dims)]
      a <- array(as.double(seq_len(prod(dims))), dims, labels)
      a <- if (length(dims) == 1 && case %% 3 > 0) c(a) else a
      subscripts <- unname(Map(subscript, dims, labels))
      subscripts[vapply(subscripts, isTRUE, NA)] <- list(formals(function(x) NULL)$x)
      take <- as.call(c(quote(`[`), quote(v), subscripts, drop = case %% 5 > 0))
      put <- as.call(c(quote(`[<-`), quote(v), subscripts, value = 0))
      for (call in list(take, put)) {
        got <- eval(call, list(v = as.mx.ndarray(a, ctx)))
        expect_same(got, eval(call, list(v = a)), info = deparse1(list(call, a)))
      }
    }
  }
})
