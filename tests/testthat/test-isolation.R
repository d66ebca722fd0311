# data.table, collapse and PyTorch write to vectors in place, which R itself never does.

# Adds to a plain double or integer vector, or to an NDArray, without R's knowing.
add_in_place <- function(x, amount) {
  testthat::skip_if_not_installed("collapse")
  collapse::setop(x, "+", amount)
  invisible()
}

test_that("a result keeps the values that a plain operand had at the call", {
  uses <- alist(
    x + v, v * x, x[1] + v, ifelse(x > 0, v, 0), replace(x, x > 0, v), x[v], c(x, v),
    mx.nd.array(v, ctx, "float64"), as.mx.ndarray(v, ctx), as.mx.ndarray(v), mx.nd.copyto(v, ctx),
    mx.nd.exp(v), mx.nd.identity(v), mx.nd.flip(v, along = 1), mx.nd.reshape(v, c(-1, 2)),
    mx.nd.slice(v, 0, 1500), mx.nd.split(v, 2, along = 1)[[2]], mx.nd.broadcast.add(x, v),
    mx.nd.transpose(v), mx.nd.contiguous(v), outer(x[1:2], v, "+"), sweep(t(x), 2, v),
    mx.nd.stack(list(v)), structure(v, class = "MXNDArray") * 2
  )
  for (ctx in test_contexts()) {
    for (n in c(2000, 70000)) {
      x <- as.mx.ndarray(seq_len(n) + 0, ctx)
      for (use in uses) {
        v <- rep(3, n)
        want <- as.vector(eval(use)) + 0
        result <- eval(use)
        add_in_place(v, 1)
        expect_identical(v[[1]], 4)
        expect_identical(as.vector(result), want, info = deparse1(use))
      }
    }
  }
})

test_that("data.table's edits, and the one buffer of its groups, change no result", {
  skip_if_not_installed("data.table")
  # data.table only gives `[` its own meaning in code that is outside a package.
  result <- in_new_process(
    attach = c("mxnd", "data.table"),
    quote({
      lapply(c(list(mx.cpu()), if (mx.gpu.count() > 0) list(mx.gpu())), function(ctx) {
        d <- data.table(k = 6000:1, g = rep(1:3, each = 2000), v = as.double(1:6000))
        doubled <- as.mx.ndarray(d$v, ctx) * 2
        added <- mx.nd.ones(6000, ctx, "float64") + d$v
        groups <- d[, list(r = list(mx.nd.ones(2000, ctx, "float64") * v)), by = g]$r
        setorder(d, k)
        set(d, 1:6000, "v", 0)
        c(doubled[[1]], added[[1]], vapply(groups, min, 0))
      })
    })
  )
  expect_identical(unique(result), list(c(2, 2, 1, 2001, 4001)))
})

test_that("a write from C changes that one NDArray, for base R and for native calls alike", {
  for (ctx in test_contexts()) {
    for (n in c(500, 70000)) {
      for (dtype in c("float64", "float32", "int32", "int16")) {
        one <- if (startsWith(dtype, "int")) 1L else 1
        parent <- as.mx.ndarray(matrix(4, n, 2), ctx, dtype)
        makers <- alist(parent[, 1], parent + one - one, t(parent), mx.nd.slice(parent, 0, 1))
        for (make in c(makers, quote(as.mx.ndarray(rep(4, n), ctx, dtype)))) {
          x <- eval(make)
          type <- mx.nd.dtype(x)
          earlier <- if (n > 500) list(x / 2, as.array(x), x[-1]) else list()
          for (round in 1:2) {
            add_in_place(x, one)
            expect_equal(c(range(x), x[[2]], .subset2(x, 2), max(as.array(x))), rep(4 + round, 5))
          }
          expect_identical(list(mx.nd.dtype(x), ctx(x)), list(type, ctx))
          expect_equal(vapply(earlier, max, 0), c(2, 4, 4)[seq_along(earlier)])
          expect_equal(range(parent), c(4, 4))
        }
      }
    }
  }
})

test_that("an array widens to hold what C wrote to it, so that it has one value", {
  skip_if_not_installed("collapse")
  for (ctx in test_contexts()) {
    x <- mx.nd.zeros(5000, ctx)
    collapse::setv(x, 1:10, 0.1, vind1 = TRUE)
    expect_identical(list(mx.nd.dtype(x), x[[1]], sum(x > 0)), list("float64", 0.1, 10L))
    expect_identical(.subset2(x, 1), 0.1)
    bytes <- as.mx.ndarray(rep(250L, 5000), ctx, "uint8")
    add_in_place(bytes, 10L)
    expect_identical(list(mx.nd.dtype(bytes), max(bytes)), list("int32", 260L))
  }
})

test_that("C code that keeps its pointer while it calls R again is seen to write", {
  for (ctx in test_contexts()) {
    b <- as.mx.ndarray(c(1, 2), ctx)
    slopes <- attr(stats::numericDeriv(quote(sum(b^2)), "b"), "gradient")
    expect_equal(c(slopes), c(2, 4), tolerance = 1e-6)
    expect_same(b, c(1, 2))
  }
})

test_that("a write to the result of as.array() changes only that", {
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(matrix(1, 500, 200), ctx) * 2
    a <- as.array(x)
    other <- as.array(x)
    earlier <- list(as.mx.ndarray(a), x + a)
    add_in_place(as.mx.ndarray(other, copy = FALSE), 1)
    add_in_place(a, 5)
    expect_identical(vapply(c(list(x, other, a, x * 0 + a), earlier), max, 0), c(2, 2, 7, 7, 2, 4))
  }
})

test_that("as.mx.ndarray() of an NDArray is another array, unless it may share", {
  x <- as.mx.ndarray(c(a = 1, b = 2))
  copies <- list(as.mx.ndarray(x), as.mx.ndarray(x, copy = FALSE))
  add_in_place(x, 1)
  expect_identical(lapply(copies, plain), list(c(a = 1, b = 2), c(a = 2, b = 3)))
})

test_that("another package's threads may be the first to read an array", {
  skip_if_not_installed("collapse")
  right <- in_new_process(quote({
    contexts <- c(list(mx.cpu()), if (mx.gpu.count() > 0) list(mx.gpu()))
    round <- function(ctx) {
      ones <- as.mx.ndarray(rep(1, 2e5), ctx)
      make <- function(i) {
        switch(
          i %% 4 + 1,
          ones * i,
          c(mx.nd.ones(2e5, ctx)) * i,
          as.vector(ones * i),
          (ones > 0) * i
        )
      }
      identical(collapse::fsum(rep(lapply(1:16, make), 2), nthreads = 2), 2e5 * rep(1:16, 2))
    }
    vapply(rep(contexts, 10), round, NA)
  }))
  expect_true(all(right))
})

test_that("a write to a mapped array does not reach its file", {
  file <- withr::local_tempfile(fileext = ".npy")
  mx.nd.save(as.mx.ndarray(rep(1, 5e5)), file)
  mapped <- replicate(2, mx.nd.load(file, mmap = TRUE)[[1]], simplify = FALSE)
  add_in_place(mapped[[1]], 1)
  expect_identical(vapply(c(mapped, mx.nd.load(file)), sum, 0), c(1e6, 5e5, 5e5))
})

test_that("with copy = FALSE, an array and its views show each write, to base R too", {
  v <- matrix(seq_len(6000) + 0, 2)
  x <- as.mx.ndarray(v, copy = FALSE)
  turned <- t(x)
  doubled <- x * 2
  copies <- list(as.mx.ndarray(x), `attr<-`(x[1, 1:3], "a", 1), as.array(x))
  for (round in 1:3) {
    add_in_place(v, 1)
    for (y in list(x, turned)) {
      reads <- c(
        min(y),
        y[[1]],
        .subset2(y, 1),
        c(0, y)[[2]],
        min(unclass(y)),
        stats::cor(y[1:2], 1:2)
      )
      expect_equal(reads, c(rep(1 + round, 5), 1))
    }
  }
  expect_identical(vapply(c(list(doubled), copies), min, 0), c(2, 1, 1, 1))
})

test_that("Python's arrays are copied, so that their owners may write or move them", {
  torch <- python_module("torch")
  tensor <- torch$ones(1000000L)
  taken <- list(as.mx.ndarray(tensor), mx.nd.array(tensor), mx.nd.transpose(tensor))
  tensor$share_memory_()
  tensor$zero_()
  expect_identical(vapply(taken, sum, 0), rep(1e6, 3))
})

test_that("base R never reads stale values of a shared tensor, in byte code or not", {
  torch <- python_module("torch")
  reads <- function(x) {
    u <- unclass(x)
    for (first in x) {
      break
    }
    c(
      first,
      u[1],
      (unclass(x) * 1)[[1]],
      c(0, x)[[2]],
      sum(unclass(x)) / 5000,
      base::colMeans(x)[[1]]
    )
  }
  for (ctx in test_contexts()) {
    device <- if (ctx$device == "cpu") "cpu" else "cuda"
    for (dtype in list(torch$float32, torch$float64)) {
      tensor <- torch$zeros(50L, 100L, dtype = dtype, device = device)
      x <- as.mx.ndarray(tensor, copy = FALSE)
      rounds <- compiler::cmpfun(function() {
        seen <- NULL
        for (round in 1:3) {
          tensor$add_(1)
          seen <- c(seen, (unclass(x) * 1)[[1]], reads(x))
        }
        seen
      })
      expect_identical(rounds(), rep(1:3 + 0, each = 7))
    }
  }
})

test_that("a write by PyTorch changes the array that was lent, and nothing else", {
  torch <- python_module("torch")
  python("__import__('warnings').simplefilter('ignore')")
  file <- withr::local_tempfile(fileext = ".npy")
  mx.nd.save(as.mx.ndarray(matrix(1, 300, 400)), file)
  for (ctx in test_contexts()) {
    for (dtype in c("float32", "float64")) {
      parent <- as.mx.ndarray(matrix(1, 300, 400), ctx, dtype)
      makers <- alist(
        parent + 0, t(parent), parent[300:1, ], mx.nd.slice(parent, 0, 200),
        mx.nd.copyto(parent, ctx), mx.nd.load(file, mmap = TRUE)[[1]]
      )
      for (make in makers) {
        x <- eval(make)
        earlier <- list(x * 1, as.array(x))
        expect_identical(which.max(x), 1L)
        tensor <- torch$from_dlpack(reticulate::r_to_py(x))
        for (round in 1:2) {
          between <- list(x + 0, t(x), as.array(x))
          tensor$add_(1)
          now <- c(range(x), .subset2(x, 1), base::colMeans(x)[[1]])
          expect_identical(now, rep(1 + round, 4), info = deparse1(make))
          expect_identical(vapply(between, max, 0), rep(round + 0, 3))
        }
        rm(tensor)
        replicate(2, gc())
        expect_identical(c(max(x), base::colMeans(x)[[1]]), c(3, 3))
        expect_identical(vapply(c(earlier, list(parent)), max, 0), c(1, 1, 1))
      }
    }
  }
  expect_identical(max(mx.nd.load(file)[[1]]), 1)
})

test_that("a write by PyTorch to the result of as.array() changes only that", {
  torch <- python_module("torch")
  x <- as.mx.ndarray(matrix(1, 300, 400), mx.cpu())
  a <- as.array(x)
  tensor <- torch$from_numpy(reticulate::r_to_py(a))
  earlier <- x + a
  tensor$add_(1)
  expect_identical(c(max(x), max(earlier), max(a), max(x + a)), c(1, 2, 2, 3))
})

test_that("an array that was lent still shares `out =` with its slices", {
  python_module("numpy")
  x <- mx.nd.ones(c(2, 4), mx.cpu())
  part <- mx.nd.slice(x, 0, 2)
  held <- list(reticulate::r_to_py(x), reticulate::r_to_py(part))
  mx.nd.negative(part, out = part)
  mx.nd.broadcast.mul(x, 2, out = x)
  expect_identical(c(sum(x), sum(part), python("float(x.sum())", x = held[[1]])), c(0, -8, 8))
})

test_that("Python is given no integer NA as a number", {
  python_module("numpy")
  for (ctx in test_contexts()) {
    for (dtype in c("int32", "int64")) {
      x <- as.mx.ndarray(c(2L, NA), ctx, dtype)
      expect_refused(reticulate::r_to_py(x), "dtype", "NA")
      expect_false(is.null(interface_of(x)$mask))
    }
  }
})

test_that("random mixtures of writes, views and reads agree with separate plain vectors", {
  skip_if_not_installed("collapse")
  # Each gives the new value of a variable, for an NDArray and for its plain model alike.
  steps <- alist(
    a + b - b, a[rev(seq_along(a))], a[], replace(a, 2, 5), c(a), pmin(a, 50), a * 0 + as.array(b),
    unserialize(serialize(a, NULL)), `attr<-`(a, "mark", NULL) + 0, c(t(a))
  )
  reads <- alist(sum(a), which.max(a), .subset2(a, 3), a[[2]], sum(unclass(a)), c(0, a)[[4]])
  withr::local_seed(1)
  for (ctx in test_contexts()) {
    for (n in c(300, 5000, 70000)) {
      models <- replicate(4, sample(9, n, TRUE) + 0, simplify = FALSE)
      arrays <- Map(as.mx.ndarray, models, list(ctx), c("float32", "float64"))
      for (round in 1:250) {
        k <- sample(4, 3)
        both <- function(call) {
          lapply(list(arrays, models), function(x) eval(call, list(a = x[[k[1]]], b = x[[k[2]]])))
        }
        action <- sample(4, 1)
        if (action == 1) {
          new <- both(pick(steps))
          arrays[[k[3]]] <- as.mx.ndarray(new[[1]], ctx, copy = !is.mx.ndarray(new[[1]]))
          models[[k[3]]] <- c(new[[2]]) + 0
        } else if (action == 2) {
          collapse::setop(arrays[[k[1]]], "+", 1)
          models[[k[1]]] <- models[[k[1]]] + 1
        } else if (action == 3) {
          mx.nd.negative(arrays[[k[1]]], out = arrays[[k[1]]])
          models[[k[1]]] <- -models[[k[1]]]
        } else {
          seen <- both(pick(reads))
          expect_identical(seen[[1]], seen[[2]])
        }
      }
      expect_identical(lapply(arrays, as.vector), models)
    }
  }
})
