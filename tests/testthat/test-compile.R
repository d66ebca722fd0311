test_that("a function runs once for each signature", {
  f <- counting(function(x, how = "sum") if (how == "sum") sum(x) else x * 2)
  expect_identical(c(f$call(c(1, 2)), f$call(c(3, 4)), f$runs()), c(3, 7, 1))
  others <- list(
    1:2,
    c(1, 2, 3),
    c(a = 1, b = 2),
    matrix(c(1, 2)),
    mx.nd.array(1:2),
    as.mx.ndarray(c(1, 2))
  )
  for (round in 1:2) {
    for (x in others) {
      expect_identical(f$call(x, "double"), x * 2)
    }
  }
  expect_identical(f$runs(), 7)
})

test_that("results have the kind, the type and the attributes that the function gives", {
  f <- function(s, k) {
    list(
      same = s,
      total = sum(s$x),
      scaled = s$x * k,
      k = k + 1L,
      flag = any(s$x > 2),
      text = "a",
      none = NULL,
      z = scale(s$x),
      fixed = mx.nd.ones(2)
    )
  }
  g <- mx.compile(f)
  for (ctx in test_contexts()) {
    for (k in 1:3) {
      s <- list(x = mx.nd.array(cbind(a = 1:2 * k, b = c(0, 1)), ctx), name = "s")
      got <- g(s, k)
      expect_identical(got, f(s, k))
      expect_identical(
        lapply(got[c("scaled", "z")], mx.nd.dtype),
        list(scaled = "float32", z = "float32")
      )
      expect_identical(ctx(got$scaled), ctx)
      # Writing to one call's result must not change that of the next call.
      mx.nd.zeros.like(got$fixed, out = got$fixed)
    }
  }
  expect_identical(mx.compile(function(x) x)(2), 2)
  expect_identical(mx.compile(function() NULL)(), NULL)
})

test_that("a plain number is traced until R reads it", {
  data <- c(10, 20, 30)
  f <- counting(function(x, rate, k) x[k] * rate + data[k])
  for (k in 1:3) {
    expect_identical(f$call(c(1, 2, 3), k / 2, k), k^2 / 2 + 10 * k)
  }
  expect_identical(f$runs(), 1)
  expect_identical(f$call(c(1, 2, 3), 1, -1), c(22, 33))

  f <- counting(function(n, rate, flag) if (flag && n > 1) (1:n) * rate else identical(n, 1))
  for (round in 1:2) {
    expect_identical(f$call(2, round, TRUE), 1:2 * round)
    expect_identical(f$call(3, round, TRUE), 1:3 * round)
    expect_true(f$call(1, round, TRUE))
    expect_false(f$call(3, round, FALSE))
  }
  expect_identical(f$runs(), 4)
})

test_that("new values of outside variables, fields and helpers are noticed", {
  a <- 1
  shared <- as.mx.ndarray(1)
  settings <- new.env()
  settings$scale <- 1
  hidden <- 0
  settings$shift <- function(x) x + hidden
  helper <- function(x) x * a
  describe <- function(x, ...) UseMethod("describe")
  offset <- 0
  describe.thing <- function(x, ...) offset
  term <- 0
  formula <- ~ 0 + term
  unrelated <- 0
  f <- function(x) {
    unrelated <- get(paste0("a", ""))
    settings$shift(helper(x)) *
      settings$scale *
      or_else(settings$late, 1) +
      shared +
      unrelated +
      abs(model.matrix(formula)[[1]]) +
      describe(structure(1, class = "thing"))
  }
  g <- counting(f)
  changes <- alist(
    NULL, a <- 2, settings$scale <- 3, hidden <- 4, helper <- function(x) -x, settings$late <- 5,
    mx.nd.exp(shared, out = shared), offset <- 6, shared[1] <- 7, term <- -8, abs <- identity
  )
  for (k in seq_along(changes)) {
    eval(changes[[k]])
    for (x in c(1, 2)) {
      unrelated <- unrelated + 1
      expect_identical(g$call(x), f(x))
    }
    expect_identical(g$runs(), k + 0)
  }
})

test_that("state that a function both reads and changes is never stale", {
  count <- 0
  g <- mx.compile(function(x) {
    count <<- count + 1
    x * count
  })
  expect_identical(c(g(1), g(1), g(1)), c(1, 2, 3))
  log <- new.env()
  log$runs <- 0
  g <- mx.compile(function(x) {
    log$runs <- log$runs + 1
    x
  })
  expect_identical(c(g(1), g(2), log$runs), c(1, 2, 1))
})

test_that("a variable is watched although the function sets another of the same name", {
  first <- local({
    n <- 0
    function(x) {
      n <<- 1
      x * n
    }
  })
  n <- 2
  second <- function(x) x * n
  f <- mx.compile(function(x) second(first(x)))
  for (n in c(2, 2, 5)) {
    expect_identical(f(c(1, 2)), c(1, 2) * n)
  }
})

test_that("what cannot be replayed runs as it is, with one warning that names the call", {
  cases <- list(
    "sum(x) > 0" = function(x) if (sum(x) > 0) x else -x,
    "x[x > 0]" = function(x) x[x > 0],
    "rnorm()" = function(x) x + rnorm(2),
    "besselJ(abs(x), 0)" = function(x) besselJ(abs(x), 0),
    "mx.set.seed(1)" = function(x) c(mx.set.seed(1), x + as.vector(mx.runif(2))),
    "eigen()" = function(x) eigen(outer(x, x))$vectors
  )
  withr::defer(the$stream <- NULL)
  for (text in names(cases)) {
    runs <- 0
    f <- cases[[text]]
    g <- mx.compile(function(x) {
      runs <<- runs + 1
      f(x)
    })
    inputs <- list(c(1, -2), c(3, -1), c(1, 2))
    warned <- warnings_of(got <- withr::with_seed(1, lapply(inputs, g)))
    expect_identical(got, withr::with_seed(1, lapply(inputs, f)))
    expect_identical(list(length(warned), runs), list(1L, 3), info = text)
    expect_match(warned, text, fixed = TRUE)
  }
  expect_warning(made <- mx.compile(function(x) function() x)(c(1, 2)), "returns a function")
  expect_identical(made(), c(1, 2))
  shared <- as.mx.ndarray(c(1, 2), copy = FALSE)
  expect_warning(mx.compile(function(x) x + shared)(1), "another library can change")
})

test_that("checks are made in every replay", {
  f <- counting(function(m, i) {
    stopifnot(all(m < 100))
    chol(m)[i, 1]
  })
  expect_identical(f$call(diag(2) * 4, 1), 2)
  expect_identical(c(f$call(diag(2) * 9, 2), f$runs()), c(0, 1))
  expect_error(f$call(-diag(2), 1), "not positive")
  expect_error(f$call(diag(2), 3), "out of bounds")
  expect_error(f$call(diag(2) * 200, 1), "m < 100")
  expect_identical(f$call(diag(2) * 16, 1), 4)
  caught <- mx.compile(function(m) tryCatch(sum(solve(m)), error = function(cnd) NA))
  expect_identical(c(caught(diag(2)), caught(matrix(0, 2, 2)), caught(diag(2) / 2)), c(2, NA, 4))
})

test_that("warnings come from every call that earns them", {
  for (ctx in test_contexts()) {
    good <- as.mx.ndarray(c(1, 1), ctx)
    f <- counting(function(x) sum(log(x)))
    suppressWarnings(f$call(-good))
    for (round in 1:3) {
      cnd <- expect_warning(f$call(-good), "NaNs produced")
      expect_identical(conditionCall(cnd), quote(log(x)))
      expect_no_warning(f$call(good))
    }
    expect_identical(f$runs(), 1)
    expect_no_warning(mx.compile(function(x) sum(suppressWarnings(log(x))))(-good))
    handled <- mx.compile(function(x) tryCatch(sum(log(x)), warning = function(cnd) -1))
    expect_identical(c(handled(-good), handled(good), handled(-good)), c(-1, 0, -1))
  }
})

test_that("samplers draw what they would have drawn", {
  withr::defer(the$stream <- NULL)
  for (ctx in test_contexts()) {
    f <- function(x) x + mx.runif(3, ctx = ctx) * mx.nd.random.normal(shape = 3, ctx = ctx)
    g <- counting(f)
    for (seed in c(set.seed, mx.set.seed)) {
      draws <- function(f) {
        seed(1)
        list(replicate(4, as.vector(f(1))), as.vector(mx.runif(1)))
      }
      withr::with_preserve_seed(expect_identical(draws(g$call), draws(f)))
      the$stream <- NULL
    }
    expect_identical(g$runs(), 1)
  }
})

test_that("results outlive later calls, and arguments are left as they were", {
  for (ctx in test_contexts()) {
    step <- function(u) {
      u[1] <- u[2]
      (u + rev(u)) / 2 + 1
    }
    g <- mx.compile(step)
    states <- list(as.mx.ndarray(as.double(1:10000), ctx))
    want <- list(as.double(1:10000))
    for (k in 1:60) {
      states[[k + 1]] <- g(states[[k]])
      want[[k + 1]] <- step(want[[k]])
    }
    expect_identical(lapply(states, as.vector), want)
  }
})

test_that("a loop turns in a few buffers, and any earlier state can still be read", {
  step <- function(s) list(u = t(s$u) / 2 + s$v * s$k, v = sqrt(s$v) + 1, k = s$k + 1)
  g <- mx.compile(step)
  withr::local_seed(1)
  want <- list(list(u = matrix(stats::runif(1e4), 100), v = matrix(stats::runif(1e4), 100), k = 0))
  states <- list(c(lapply(want[[1]][1:2], as.mx.ndarray, mx.cpu()), k = 0))
  for (k in 1:100) {
    want[[k + 1]] <- step(want[[k]])
  }
  before <- mx.memory(release = TRUE)$devices$live[[1]]
  for (k in 1:100) {
    states[[k + 1]] <- g(states[[k]])
  }
  expect_lt(mx.memory()$devices$live[[1]] - before, 200 * 8e4 / 2)
  rm(g)
  gc()
  for (k in sample(101)) {
    expect_identical(lapply(states[[k]], plain), want[[k]])
  }
})

test_that("a compiled function prints its plans, and survives saveRDS()", {
  g <- mx.compile(mx.grad(local(function(x, k = 2) sum(exp(x) * k), globalenv())))
  g(c(a = 0, b = 0))
  expect_output(print(g), "1 signature.*x = numeric\\[2\\].*in 1 kernel.*exp\\(x1\\)")
  file <- withr::local_tempfile()
  saveRDS(g, file)
  expect_identical(readRDS(file)(c(0, 0), 3), c(3, 3))
  # This file must open in every later release.
  expect_identical(readRDS(test_path("fixtures", "compiled-v1.rds"))(c(0, 0), 3), c(3, 3))
})

test_that("a compiled function that nothing refers to frees its arrays", {
  live <- function() {
    for (round in 1:3) {
      gc()
    }
    sum(mx.memory()$devices$live)
  }
  before <- live()
  local({
    data <- as.mx.ndarray(numeric(1e6) + 1, mx.cpu())
    g <- mx.compile(function(k) sum(data * k))
    expect_identical(g(2), 2e6)
  })
  expect_lt(live() - before, 1e6)
})

test_that("random programs give what they give uncompiled, whatever changes", {
  skip_on_cran()
  steps <- alist(
    a + b, a * rate, pmax(a, b - outside), ifelse(a > 0, a, b / 2), t(t(a)^2) / 4, a - mean(b),
    a[rev(seq_len(nrow(a))), , drop = FALSE], a * b[k, 1], `[<-`(a, k, 1, value = sum(b)),
    a / (1 + rowSums(b^2)), sweep(a, 2, apply(b, 2, max)), a %*% crossprod(b) / 9,
    if (flag) a else -b, if (rate > 1) a else b, a + sum(seq_len(k)), matrix(sort(a), nrow(a)),
    matrix(cumsum(a), nrow(a)), a * field$value, a + solve(crossprod(b) + diag(ncol(b)))[1],
    a[order(b[, 1]), , drop = FALSE], a + median(b), a * max(b[1], rate),
    `[<-`(a, a < 0, value = outside), a + b[which.max(b)], a * sum(b > 0), if (sum(a) > 0) a else b,
    a + length(b[b > 0]), round(a, 1), a + sd(b), a * min(b, na.rm = TRUE)
  )
  grow <- function(depth) {
    if (depth == 0) {
      pick(alist(s$x, s$y))
    } else {
      do.call(substitute, list(pick(steps), list(a = grow(depth - 1), b = grow(depth - 1))))
    }
  }
  field <- new.env()
  for (seed in seq_len(as.integer(Sys.getenv("MXND_COMPILED_PROGRAMS", 60)))) {
    withr::local_seed(seed)
    f <- as.function(c(
      alist(s = , rate = , k = , flag = ),
      bquote(list(.(grow(2)), sum(.(grow(2)))))
    ))
    g <- mx.compile(f)
    # Before R 4.4, a product of NDArrays may be plain unless it is compiled.
    dispatches <- getRversion() >= "4.4.0" || !any(grepl("%\\*%|crossprod", all.names(body(f))))
    ctx <- pick(test_contexts())
    for (round in 1:12) {
      if (round == 1 || chance(0.2)) {
        dims <- sample(2:3, 2, TRUE)
        wrap <- pick(list(identity, function(x) scrambled(x, ctx)))
      }
      outside <- if (round == 1 || chance(0.2)) stats::runif(1) else outside
      field$value <- if (round == 1 || chance(0.2)) stats::runif(1) else field$value
      values <- function() replace(matrix(stats::rnorm(prod(dims)), dims[[1]]), chance(0.03), NA)
      args <- list(
        list(x = wrap(values()), y = wrap(values())),
        pick(list(0.5, 2)),
        sample(3, 1),
        chance(0.7)
      )
      result <- function(f) {
        value <- tryCatch(suppressWarnings(do.call(f, args)), error = conditionMessage)
        list(if (dispatches) lapply(value, class), lapply(value, plain))
      }
      expect_equal(
        result(g),
        result(f),
        tolerance = 1e-12,
        info = paste(seed, round, deparse1(body(f)))
      )
    }
  }
})

test_that("on a GPU a plan of many kernels is a CUDA graph, whichever arguments move", {
  skip_without_gpu()
  withr::local_seed(1)
  f <- function(data, w, rate) {
    for (k in 1:6) {
      w <- w - rate * crossprod(data, tanh(data %*% w)) / sum(log(abs(w) + rate))
    }
    list(w = w, size = sum(w^2))
  }
  g <- mx.compile(f)
  make <- function(...) as.mx.ndarray(matrix(stats::rnorm(prod(...)), ..1), mx.gpu())
  data <- make(500, 8)
  results <- lapply(1:12, function(round) {
    if (round == 8) {
      data <<- make(500, 8)
    }
    args <- list(data, make(8, 2), round / 1e4)
    gc()
    list(do.call(g, args), do.call(f, args))
  })
  for (pair in results) {
    expect_equal(lapply(pair[[1]], plain), lapply(pair[[2]], plain), tolerance = 1e-12)
  }
  expect_output(print(g), "replayed as one CUDA graph")
  expect_match(warnings_of(g(data, make(8, 2), -100)), "NaNs produced")
})
