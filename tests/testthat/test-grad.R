test_that("likelihoods match finite differences of base R's answer, compiled and not", {
  models <- likelihoods()
  wraps <- c(identity, lapply(test_contexts(), function(ctx) function(x) as.mx.ndarray(x, ctx)))
  for (name in names(models)) {
    own <- models[[name]]
    for (wrap in wraps) {
      problems <- derivative_problems(own$nll, own$start, wrap, own$replayable, 5e-4)
      expect(length(problems) == 0, paste0(name, ": ", toString(problems)))
    }
  }
})

test_that("Hessians give the standard errors of glm() and nls()", {
  cars <- datasets::mtcars
  fit <- glm(am ~ wt + hp, binomial, cars, epsilon = 1e-14)
  nll <- function(b) -sum(dbinom(cars$am, 1, plogis(model.matrix(fit) %*% b), log = TRUE))
  expect_equal(solve(mx.hessian(nll)(coef(fit))), vcov(fit), tolerance = 1e-6)
  found <- optim(
    0 * coef(fit),
    nll,
    mx.compile(mx.grad(nll)),
    method = "BFGS",
    control = list(reltol = 1e-15, maxit = 1000)
  )
  expect_equal(found$par, coef(fit), tolerance = 1e-4)

  data <- datasets::Puromycin
  fit <- nls(rate ~ top * conc / (half + conc), data, c(top = 200, half = 0.1))
  curve <- function(p) p[["top"]] * data$conc / (p[["half"]] + data$conc)
  slopes <- mx.jacobian(curve)(coef(fit))
  expect_equal(sigma(fit)^2 * solve(crossprod(slopes)), vcov(fit), tolerance = 1e-6)
  # nls() approximates the curve by its tangent. That is exact only if the residuals are 0, so this
  # uses the fitted values as the data.
  exact <- function(p) sum((c(fitted(fit)) - curve(p))^2) / (2 * sigma(fit)^2)
  expect_equal(solve(mx.hessian(exact)(coef(fit))), vcov(fit), tolerance = 1e-6)
})

test_that("a gradient has the shape, the names and the kind of its argument", {
  square <- function(x) sum(x^2)
  named <- matrix(1:4 + 0, 2, dimnames = list(c("a", "b"), NULL))
  expect_identical(mx.grad(square)(named), 2 * named)
  expect_identical(mx.grad(square)(c(a = 1L, b = 2L)), c(a = 2, b = 4))
  expect_identical(mx.grad(function(x) 1)(named), 0 * named)
  expect_identical(mx.grad(square)(numeric()), numeric())
  for (ctx in test_contexts()) {
    for (dtype in c("float64", "float32", "float16")) {
      got <- mx.grad(square)(mx.nd.array(named, ctx, dtype))
      expect_identical(list(as.array(got), mx.nd.dtype(got), ctx(got)), list(2 * named, dtype, ctx))
    }
    # A plain parameter does not widen float32 data, and its gradient is plain.
    data <- mx.nd.array(1:3, ctx)
    both <- mx.value.and.grad(function(w) {
      expect_identical(mx.nd.dtype(data * w), "float32")
      sum(data * w)
    })
    expect_identical(both(0.5), list(value = 3, grad = 6))
  }
})

test_that("arguments may be nested lists, and several may be chosen", {
  f <- function(p, k = 2, ...) k * sum(p$layer$w * p$b) * sum(1, ...)
  p <- structure(list(layer = list(w = c(1, 2), name = "first"), b = 3), class = "model")
  want <- structure(list(layer = list(w = c(6, 6), name = NULL), b = 6), class = "model")
  expect_identical(mx.grad(f)(p), want)
  expect_identical(mx.grad(f, c("k", "p"))(p, k = 2), list(k = 9, p = want))
  expect_identical(mx.grad(f, 3)(p, 2, 5), 18)
  expect_identical(mx.grad(f, "extra")(p, extra = 5), 18)
  expect_named(formals(mx.grad(f)), c("p", "k", "..."))
  names <- c("layer.w1", "layer.w2", "b")
  expect_identical(
    mx.hessian(f)(p),
    matrix(c(0, 0, 2, 0, 0, 2, 2, 2, 0), 3, dimnames = list(names, names))
  )
  expect_identical(
    mx.jacobian(function(x, y) c(sum = x + y, product = x * y), 1:2)(2, 3),
    list(x = rbind(sum = 1, product = 3), y = rbind(sum = 1, product = 2))
  )
})

test_that("gradients nest, and each keeps to its own argument", {
  expect_equal(mx.grad(mx.grad(mx.grad(sin)))(1), -cos(1))
  expect_identical(mx.grad(function(x) x * mx.grad(function(y) x + y)(x))(3), 1)
  expect_identical(mx.grad(function(x) mx.grad(function(y) x * y^2)(x))(3), 12)
  cube <- function(x) sum(x^3)
  expect_identical(mx.grad(mx.compile(cube))(c(1, 2)), c(3, 12))
  expect_identical(mx.compile(mx.hessian(mx.compile(cube)))(c(1, 2)), diag(c(6, 12)))
  expect_identical(mx.jacobian(mx.grad(cube))(c(1, 2)), diag(c(6, 12)))
  expect_identical(mx.grad(function(x) x * mx.nd.stop.gradient(x))(3), 3)
})

test_that("plain R works as it is written, in helpers and in byte code too", {
  fill <- compiler::cmpfun(function(x) {
    m <- matrix(0, 2, 2)
    for (k in 1:2) {
      m[k, k] <- x[k]^2
    }
    m
  })
  tools <- list(join = function(x) c(1, x))
  gathered <- function(x) {
    all <- NULL
    for (v in x) all <- c(all, v^2)
    parts <- numeric(1)
    parts[[2]] <- x[1]
    c(all, parts)
  }
  c <- 3
  calls <- alist(
    fill(x), tools$join(x), c * c(0, x), base::c(1, x), do.call("c", list(1, x)),
    do.call(rbind, list(1, x)), Reduce(function(a, b) a * b, x, 1, accumulate = TRUE),
    mapply(function(a, b) a^b, x, 1:2), unlist(Map(`*`, x, 2)),
    unlist(list(a = 1, b = list(x, NULL))), sapply(x, function(v) c(1, v)),
    vapply(1:2, function(k) x * k, numeric(2)), replicate(2, x), append(1:2, x, 1), as.numeric(x),
    as.matrix(x), with(as.list(setNames(x, c("a", "b"))), a / b), unname(x),
    array(c(0, x), c(1, 3)), outer(1:2, 1:2, function(i, j) i * x[j]),
    (function(fun) fun(0, x))(base::c), gathered(x)
  )
  expect_derivatives(calls, c(0.7, 1.3))
  halve <- function(x) {
    while (x > 1) {
      x <- x / 2
    }
    if (isTRUE(x > 0) && !anyNA(x)) x else 0
  }
  expect_identical(mx.grad(halve)(5), 1 / 8)
  expect_identical(mx.grad(function(x) sum(x[x > 0]^2))(c(-1, 2)), c(0, 4))
})

test_that("so do data frames, groups, families, methods, time series and filters", {
  withr::local_seed(1)
  data <- data.frame(y = stats::rnorm(8), group = gl(3, 1, 8))
  series <- ts(data$y, start = 1990)
  tools <- list2env(list(join = function(v) c(1, v)))
  scaled <- function(model, v) UseMethod("scaled")
  scaled.line <- function(model, v) c(0, v * model$slope)
  grown <- function(x, start) {
    for (k in 1:3) {
      start[k] <- x[k]^2
    }
    start["last"] <- x[1]
    start
  }
  calls <- alist(
    with(data, y - x[group]), transform(data, r = y * x[1])$r, `$<-`(data, "r", data$y - x[1])$r,
    tapply(data$y * x[1], data$group, function(v) sum(v^2)),
    ave(data$y * x[1], data$group, FUN = cumsum),
    unsplit(lapply(split(data$y * x[1], data$group), cumsum), data$group), table(data$group) * x,
    tools$join(x), scaled(structure(list(slope = 2), class = "line"), x),
    Vectorize(function(k) k * x[1])(1:3), binomial()$linkinv(x), poisson()$linkinv(x),
    binomial("probit")$linkinv(x), grown(x, NULL), grown(x, numeric()), beta(x[1], x),
    choose(x + 3, 2), dgeom(0:2, plogis(x)), dnorm(series, x[1], x[2]),
    filter(data$y, x / 3, "recursive", init = x^2), filter(data$y, x, sides = 1)[3:8],
    filter(data$y * x[3], x[1:2])[1:7]
  )
  # An older R cannot choose between the operators of two classes.
  chooses <- getRversion() >= "4.3.0"
  calls <- c(calls, if (chooses) alist(series - x[1], filter(series * x[1], 0.5, "recursive")))
  for (call in calls) {
    f <- as.function(c(alist(x = ), bquote(sum(sin(as.vector(.(call)) / 4 + 1)))))
    problems <- tryCatch(derivative_problems(f, c(0.4, 0.9, 1.3)), error = conditionMessage)
    expect(length(problems) == 0, paste0(deparse1(call), ": ", toString(problems)))
  }
  skip_if_not(chooses, "R 4.3 is needed for arithmetic on a time series and a traced value")
  # R would line these up by their times.
  expect_refused(mx.grad(function(x) sum((series - x) * lag(series, 1)))(1), "trace")
  expect_refused(mx.grad(function(x) sum(series * lag(series - x, 1)))(1), "trace", "lag")
})

test_that("a value that escapes is an error that names the call", {
  escapes <- alist(
    besselJ(x, 0), fft(x), unique(x), spline(1:2, x), lm.fit(diag(2), x), format(x), qr(diag(x)),
    serialize(x, NULL), convolve(x, x), integrate(dnorm, 0, x[1]), mx.nd.save(x, tempfile())
  )
  for (call in escapes) {
    f <- as.function(c(alist(x = ), bquote(sum(x, length(.(call))))))
    cnd <- expect_error(mx.grad(f)(c(1, 2)), class = "mxnd_error_trace")
    expect_match(conditionMessage(cnd), deparse(call), fixed = TRUE)
  }
  hiding <- function(x) tryCatch(sum(besselJ(x, 0)), error = function(cnd) 1e10)
  expect_refused(mx.grad(hiding)(1), "trace", "besselJ")
  expect_refused(mx.grad(function(x) mx.grad(hiding)(x))(1), "trace", "besselJ")
  expect_refused(mx.compile(mx.grad(hiding))(1), "trace", "besselJ")
  expect_refused(mx.grad(function(x) sum(unclass(x) * 2))(1), "trace")
  if (requireNamespace("Matrix", quietly = TRUE)) {
    expect_refused(mx.grad(function(x) sum(Matrix::Diagonal(2) %*% x))(1:2), "trace")
  }
  expect_identical(mx.grad(function(x) unclass(x^2))(3), 6)
  # Printing a value loses no gradient, so it is allowed. Reading it afterwards is still an error.
  shown <- function(x) {
    cat(sprintf("%.1f", x), x, "\n")
    print(x)
    x^2
  }
  expect_output(expect_identical(mx.grad(shown)(2), 4), "2.0 2 \n[1] 2", fixed = TRUE)
  expect_output(expect_refused(
    mx.grad(function(x) besselJ(shown(x) / x, 0) + besselJ(x, 0))(2),
    "trace"
  ))
  expect_refused(mx.grad(function(x) shown(besselJ(x, 0)))(2), "trace")
  expect_identical(mx.grad(function(x) x * besselJ(mx.nd.stop.gradient(x), 0))(2), besselJ(2, 0))
})

test_that("base R's own errors can be caught inside the function", {
  f <- function(x) tryCatch(sum(chol(matrix(x))), error = function(cnd) x^2)
  expect_identical(c(mx.grad(f)(4), mx.grad(f)(-4)), c(0.25, -8))
})

test_that("an error leaves the process as it was", {
  level <- compiler::enableJIT(-1)
  kept <- NULL
  f <- function(x) {
    kept <<- 2 * x
    stop("the user's own")
  }
  for (g in c(mx.grad(f), mx.hessian(f), mx.compile(f), mx.compile(mx.grad(f)))) {
    expect_error(g(1), "the user's own")
    expect_identical(list(the$trace, compiler::enableJIT(-1), kept), list(NULL, level, 2))
    expect_identical(sum(as.mx.ndarray(1:2)), 3L)
  }
})

test_that("bad input is refused", {
  expect_refused(mx.grad(1), "argument", "`f` must be a function")
  for (wrt in list(0, 2, "y", NA, c(1, 1), NULL, list(1))) {
    expect_refused(mx.grad(function(x) x, wrt), "argument", "`wrt`")
  }
  expect_refused(mx.grad(function(x = 1) x)(), "argument", "`x` must be given")
  expect_refused(mx.grad(function(x) x)("a"), "dtype", "`x` must be numbers")
  expect_refused(mx.grad(function(x) x)(1:2), "shape", "single number, not 2 numbers")
  expect_refused(mx.grad(function(x) "a")(1), "dtype", "not character")
})

test_that("the work of a recursion's gradient grows as the recursion does", {
  recursion <- function(n) {
    function(a) {
      h <- rep(1, n)
      for (t in 2:n) {
        h[t] <- a * h[t - 1]
      }
      sum(h)
    }
  }
  expect_equal(mx.grad(recursion(3000))(0.5), 4)
  g <- mx.compile(mx.grad(recursion(500)))
  expect_equal(c(g(0.5), g(0.75)), c(4, 16))
  expect_lt(
    length(ffi_explain_signature(cache_of(environment(g)$.state)$signatures[[1]])$buffers),
    600
  )
})
