with_quantiles <- c("norm", "logis", "exp", "unif", "cauchy", "lnorm", "weibull")

base_function <- function(name) get(name, getNamespace("stats"))

# The settings of `log`, `log.p` and `lower.tail` that the function `name` has. A GPU compiles a
# kernel for each, from the same formulas as the CPU's, so it gets only the first and the last.
forms <- function(name, ctx = mx.cpu()) {
  own <- intersect(c("lower.tail", "log", "log.p"), names(formals(base_function(name))))
  all <- list(list())
  for (option in own) {
    set <- function(value) lapply(all, c, stats::setNames(list(value), option))
    all <- c(set(option == "lower.tail"), set(option != "lower.tail"))
  }
  if (ctx$device == "cpu") all else unique(all[c(1, length(all))])
}

base_answer <- function(name, args) {
  suppressWarnings(do.call(base_function(name), args))
}

# Compares values one by one, so that a tiny tail counts as much as the rest. An error is measured
# against at least `least`, and what is not finite must match.
expect_close <- function(got, want, tolerance, info, least = 1e-290) {
  got <- suppressWarnings(as.vector(got))
  error <- abs(got - want) / pmax(abs(want), least)
  fits <- (is.na(got) & is.na(want)) | got == want | error <= tolerance
  at <- utils::head(which(is.na(fits) | !fits), 3)
  testthat::expect(
    length(at) == 0,
    paste(sprintf("%s: value %d is %.17g, not %.17g", info, at, got[at], want[at]), collapse = "\n")
  )
}

# Calls `name` in each form, with the arguments at the positions `wrapped` as NDArrays.
expect_base_values <- function(name, args, ctx, tolerance, wrapped = seq_along(args)) {
  for (form in forms(name, ctx)) {
    if (startsWith(name, "q") && form$log.p) {
      given <- replace(args, 1, list(suppressWarnings(log(args[[1]]))))
    } else {
      given <- args
    }
    ours <- replace(given, wrapped, lapply(given[wrapped], as.mx.ndarray, ctx))
    got <- suppressWarnings(do.call(name, c(ours, form)))
    stopifnot(is.mx.ndarray(got))
    # These pass through 0, where only their absolute error is small.
    crosses <- isTRUE(form[["log"]]) || grepl("^(l|q(norm|logis|cauchy|unif))", name)
    want <- base_answer(name, c(given, form))
    expect_close(got, want, tolerance, paste(name, deparse1(form)), if (crosses) 1 else 1e-290)
  }
}

spread <- function(n, low, high) 10^stats::runif(n, low, high)

# Distances in standard deviations, many of them far out.
deviates <- function(n) stats::rnorm(n) * sample(c(1, 3, 8), n, replace = TRUE)

# Arguments for the density and distribution function of each family, with shapes and counts between
# these powers of ten.
family_cases <- function(n, low, high) {
  a <- spread(n, low, high)
  b <- spread(n, low, high)
  p <- stats::runif(n, 0.01, 0.99)
  near <- function(mean, variance) abs(mean + deviates(n) * sqrt(variance))
  share <- a / (a + b)
  list(
    gamma = list(near(a, a) / p, a, rate = p),
    gamma = list(a * spread(n, -6, 2), a, scale = p),
    chisq = list(near(a, 2 * a), a),
    beta = list(near(share, share * (1 - share) / (a + b + 1)), a, b),
    t = list(deviates(n) * sample(c(1, 1, 1e-9, 1e9, 1e180), n, replace = TRUE), a),
    pois = list(round(near(a, a)), a),
    binom = list(round(near(a * p, a * p * (1 - p))), ceiling(a), p),
    nbinom = list(round(near(a * (1 - p) / p, a * (1 - p) / p^2)), a, prob = p),
    nbinom = list(round(near(b, b + b^2 / a)), a, mu = b)
  )
}

elementary_parameters <- function(family, n) {
  switch(
    family,
    exp = list(spread(n, -2, 2)),
    unif = list(-spread(n, -1, 1), spread(n, -1, 1)),
    weibull = list(spread(n, -0.7, 0.7), spread(n, -1, 1)),
    list(stats::rnorm(n), spread(n, -1, 1))
  )
}

test_that("distributions with closed forms match base R, far into the tails", {
  on_each_back_end(function(ctx) {
    x <- c(deviates(200), sample(c(-1, 1), 100, replace = TRUE) * spread(100, -20, 20))
    p <- c(stats::runif(150), spread(100, -50, 0), 1 - spread(50, -15, 0))
    for (family in with_quantiles) {
      parameters <- elementary_parameters(family, 300)
      for (name in paste0(c("d", "p", "q"), family)) {
        first <- if (startsWith(name, "q")) p else x
        expect_base_values(name, c(list(first), parameters), ctx, 5e-12)
      }
    }
  })
})

test_that("distributions with shapes and counts match base R, far into the tails", {
  on_each_back_end(function(ctx) {
    cases <- Map(function(...) Map(c, ...), family_cases(100, -8, 0), family_cases(400, -1, 3))
    for (k in seq_along(cases)) {
      for (name in paste0(c("d", "p"), names(cases)[[k]])) {
        expect_base_values(name, cases[[k]], ctx, 2e-11)
      }
    }
  })
})

test_that("huge shapes and counts give base R's tails, and densities that are their differences", {
  on_each_back_end(function(ctx) {
    cases <- family_cases(200, 4, 13)
    for (k in seq_along(cases)) {
      expect_base_values(paste0("p", names(cases)[[k]]), cases[[k]], ctx, 1e-6)
    }
    # Base R's own densities are good to only a few digits here.
    cases <- family_cases(200, 4, 8)
    for (k in which(names(cases) %in% c("pois", "binom", "nbinom"))) {
      args <- cases[[k]]
      at <- function(x) base_answer(paste0("p", names(cases)[[k]]), replace(args, 1, list(x)))
      kept <- at(args[[1]]) < 0.5 & at(args[[1]]) > 1e-200
      got <- do.call(paste0("d", names(cases)[[k]]), lapply(args, as.mx.ndarray, ctx))
      want <- at(args[[1]]) - at(args[[1]] - 1)
      expect_close(as.vector(got)[kept], want[kept], 1e-4, names(cases)[[k]])
    }
  })
})

test_that("extreme arguments match values that were worked out to 60 digits", {
  expect_exact <- function(got, want) {
    expect_close(got, rep(want, 2), 1e-13, deparse1(substitute(got)))
  }
  for (ctx in test_contexts()) {
    nd <- function(x) as.mx.ndarray(rep(x, 2), ctx)
    expect_exact(dpois(nd(1e15 + 3e7), 1e15), 8.044101547099423e-09)
    expect_exact(dbinom(nd(2^48 + 1e7), 2^50, 0.25), 2.1666957798037522e-08)
    expect_exact(dgamma(nd(1e12), 1e12 + 1e6), 2.4197088583291267e-07)
    expect_exact(pgamma(nd(1e20), 1e20 + 2^34), 0.04289950070056121)
    expect_exact(pgamma(nd(0.5), 1e-30, lower.tail = FALSE), 5.597735947761608e-31)
    expect_exact(pbeta(nd(0.25), 5000, 30, log.p = TRUE), -6763.984258026578)
    expect_exact(pt(nd(-1e300), 3, log.p = TRUE), -2072.2288602555964)
    expect_exact(qnorm(nd(-1e5), log.p = TRUE), -447.1978936785251)
    expect_exact(qnorm(nd(-730), log.p = TRUE), -38.09042951601188)
  }
})

test_that("the normal distribution is within a few units of the last place", {
  z <- c(seq(-37.5, 37.5, length.out = 4001), -39, -1e3, -1e150, 1e3, -Inf, Inf, NA, NaN, 0, 1e-300)
  p <- c(seq(0, 1, length.out = 1001), 10^-(1:320), NA)
  on_each_back_end(function(ctx) {
    for (dtype in c("float64", "float32")) {
      for (name in c("dnorm", "pnorm", "qnorm")) {
        x <- suppressWarnings(as.mx.ndarray(if (name == "qnorm") p else z, ctx, dtype))
        # For an upper tail, base R's qnorm() rounds `1 - p` first.
        for (form in if (name == "qnorm") forms(name)[1] else forms(name)) {
          got <- do.call(name, c(list(x), form))
          want <- base_answer(name, c(list(as.vector(x)), form))
          expect_identical(mx.nd.dtype(got), dtype)
          expect_lte(ulps(as.vector(got), want, dtype), if (name == "pnorm") 8 else 12)
        }
      }
    }
  })
})

test_that("atan2(), lchoose(), lbeta() and lfactorial() match base R", {
  on_each_back_end(function(ctx) {
    edges <- expand.grid(a = c(-Inf, -1, 0, 1, Inf, NA), b = c(-Inf, -1, -0, 1, 2, Inf, NaN))
    a <- c(edges$a, spread(200, -2, 3), spread(100, -300, 300))
    b <- c(edges$b, spread(200, -2, 3), spread(100, -300, 300))
    signs <- function() sample(c(-1, 1), length(a), replace = TRUE)
    expect_base_values("atan2", list(a * signs(), b * signs()), ctx, 2e-15)
    expect_base_values("lbeta", list(a, b), ctx, 2e-14)
    n <- c(edges$a, round(spread(200, 0, 15)), 10 * deviates(200), round(10 * deviates(100)))
    expect_base_values("lchoose", list(n, c(edges$b, round(spread(500, -1, 2)))), ctx, 2e-12)
    expect_base_values("lchoose", list(30, -1:31), ctx, 2e-14, wrapped = 2)
    counts <- c(0:200, 1e6, 1e300, 0.5, Inf, NA)
    got <- lfactorial(as.mx.ndarray(counts, ctx))
    expect_true(is.mx.ndarray(got))
    expect_close(got, lfactorial(counts), 1e-14, "lfactorial", least = 1)
  })
})

# Whether base R's answer for these arguments is an accident of its arithmetic, or has changed
# between its versions.
is_accident <- function(name, x, a, b) {
  switch(
    name,
    dlnorm = b == Inf | (x == 0 & a == -Inf),
    pweibull = ,
    dweibull = a == Inf | b == Inf,
    qunif = is.infinite(a) | is.infinite(b),
    pchisq = ,
    pgamma = a == Inf,
    dnbinom = a == Inf | (a == 0 & b == 0),
    pnbinom = a == Inf,
    dbinom = a == Inf,
    pbeta = (x <= 0 | x >= 1) & (a %in% c(0, Inf) | b %in% c(0, Inf)),
    FALSE
  )
}

test_that("every distribution has base R's limits, domain and missing values", {
  edges <- c(-Inf, -1, 0, 0.5, 1, 3, Inf, NA, NaN)
  cases <- family_cases(1, 0, 1)
  cases[with_quantiles] <- lapply(with_quantiles, function(own) c(0, elementary_parameters(own, 1)))
  for (ctx in test_contexts()) {
    for (k in seq_along(cases)) {
      family <- names(cases)[[k]]
      grid <- unname(as.list(expand.grid(rep(list(edges), length(cases[[k]])))))
      names(grid) <- names(cases[[k]])
      for (name in paste0(c("d", "p", if (family %in% with_quantiles) "q"), family)) {
        kept <- !is_accident(name, grid[[1]], grid[[2]], grid[[length(grid)]]) %in% TRUE
        args <- lapply(grid, `[`, kept)
        expect_base_values(name, args, ctx, 1e-13)
        if (ctx$device == "cpu") {
          got <- suppressWarnings(as.vector(do.call(name, lapply(args, as.mx.ndarray, ctx))))
          expect_identical(is.nan(got), is.nan(base_answer(name, args)), info = name)
          # Parameters that are single numbers take another path, since their special cases are
          # decided when the call is recorded.
          singly <- function(...) do.call(name, list(as.mx.ndarray(edges, ctx), ...))
          each <- suppressWarnings(.mapply(singly, lapply(grid[-1], `[`, grid[[1]] %in% 1), NULL))
          expect_close(unlist(lapply(each, as.vector))[kept], got, 1e-14, name)
        }
      }
    }
  }
})

test_that("the usual calls with single parameters match base R", {
  on_each_back_end(function(ctx) {
    x <- c(deviates(300), 1e-200, 1e4, -Inf, Inf, NA)
    p <- c(stats::runif(300), 0, 1, NA)
    counts <- c(stats::rpois(300, 5), 0, 1, NA)
    cases <- list(
      dnorm = list(x, 1, 2), plogis = list(x), dt = list(x, 5), pt = list(x, 5), pt = list(x, Inf),
      pchisq = list(x^2, 1), pchisq = list(x^2, 4), dgamma = list(abs(x), 2.5, 3),
      dbeta = list(p, 0.5, 3), dpois = list(counts, 4), dbinom = list(counts, 12, 0.3)
    )
    for (k in seq_along(cases)) {
      expect_base_values(names(cases)[[k]], cases[[k]], ctx, 2e-12, wrapped = 1)
    }
    expect_base_values("dbinom", list(counts %% 3, 1, p), ctx, 1e-14, wrapped = 3)
    expect_base_values("dpois", list(2L, 10 * p), ctx, 1e-14, wrapped = 2)
  })
})

test_that("arguments recycle and give their attributes as in base R, in any position", {
  calls <- alist(
    dnorm(m), dnorm(m, 1:2), dnorm(1, m), dnorm(1:6, m), dnorm(1:4, 0, m), dnorm(m, t(m)),
    dnorm(v, m), dnorm(1:7, m), dnorm(v, c(p = 1, q = 2, r = 3)), dnorm(c(p = 1), sd = v),
    dnorm(sd = 2, x = v), dnorm(m > 2), dnorm(m, NA), dnorm(v[1], matrix(1:4, 2)), dnorm(t(m), v),
    dnorm(structure(1:3, unit = "m"), v), dnorm(m[0, ]), dnorm(1, v[0]), dnorm(m, numeric()),
    dnorm(v, log = NA), dnorm(v, log = 1), dexp(1, v), dgamma(2, 3, scale = v), dgamma(2, 3, v),
    dnbinom(2, 3, mu = v), atan2(1, m), lchoose(m, 2), dchisq(v, 2, ncp = 1), pt(1, v, 0.5),
    dbeta(0.5, v, 2, 1), dchisq(1, 2, v)
  )
  values <- list(
    m = matrix(c(1:5, NA), 2, dimnames = list(rows = c("a", "b"), NULL)),
    v = c(a = 0.5, b = 2, c = 3)
  )
  for (ctx in test_contexts()) {
    for (call in calls) {
      got <- eval(call, lapply(values, as.mx.ndarray, ctx))
      expect_true(is.mx.ndarray(got), info = deparse1(call))
      expect_identical(ctx(got)$device, ctx$device, info = deparse1(call))
      expect_same(got, eval(call, values), 1e-13, deparse1(call))
    }
  }
})

test_that("plain values get base R's own answers", {
  calls <- alist(
    dnorm(1:3, sd = 2), dgamma(1, 2, scale = 3), dgamma(1, 2, 3), pnbinom(1, 2, mu = 3), pt(1, 2),
    pt(1, 2, 3), dchisq(1, 2), pbeta(0.5, 1, 2, lower.tail = FALSE), atan2(1, 2), lchoose(5, 2)
  )
  for (call in calls) {
    expect_identical(eval(call), eval(call, getNamespace("stats")))
  }
})

test_that("a float32 array gives float32, rounded once", {
  calls <- alist(dpois(1e6, x), pgamma(x, 1:5 / 3), lbeta(x, 0.1), dnorm(1e30, x, log = TRUE))
  for (ctx in test_contexts()) {
    x <- mx.nd.array(c(0.25, 3, 40, 1e6, NA), ctx)
    for (call in calls) {
      expect_no_warning(got <- mx.nd.wait(eval(call)))
      expect_identical(mx.nd.dtype(got), "float32")
      expect_lte(ulps(as.vector(got), eval(call, list(x = as.vector(x))), "float32"), 1)
    }
    expect_identical(mx.nd.dtype(dnorm(as.mx.ndarray(1:5, ctx), x)), "float32")
    expect_identical(mx.nd.dtype(dnorm(as.mx.ndarray(1:5 / 2, ctx), x)), "float64")
  }
})

test_that("each warning comes once, and only where base R gives it", {
  on_each_back_end(function(ctx) {
    nd <- function(...) as.mx.ndarray(c(...), ctx)
    expect_identical(warnings_of(dnorm(nd(1, 2), sd = -1)), "NaNs produced")
    expect_identical(warnings_of(dnorm(1, nd(Inf, NA), nd(1, -1))), character())
    expect_identical(warnings_of(qnorm(nd(0.5, 2, 3))), "NaNs produced")
    expect_identical(warnings_of(qnorm(nd(0, 1, NA, NaN))), character())
    expect_identical(warnings_of(dpois(nd(1.5, 2.5, 3), 2)), "non-integer x")
    expect_identical(warnings_of(dpois(1.5, nd(1, 2))), "non-integer x")
    expect_identical(warnings_of(dpois(nd(-1, 2 + 1e-12, Inf, NA), 2)), character())
    expect_identical(warnings_of(dpois(nd(1.5, 1), nd(NA, -1))), "NaNs produced")
    expect_setequal(warnings_of(dpois(nd(1.5, 1), nd(1, -1))), c("non-integer x", "NaNs produced"))
    expect_identical(warnings_of(lchoose(5, nd(2.4, 1))), "'k' must be integer, rounded")
    expect_match(warnings_of(dgamma(nd(1, 2), 2, rate = 2, scale = 0.5)), "not both")
    muted <- suppressWarnings(dpois(nd(1.5, 1), nd(1, -1)))
    expect_identical(warnings_of(muted), character())
    caught <- tryCatch(dpois(nd(1.5, 2), 2), warning = identity)
    expect_identical(conditionCall(caught), quote(dpois(nd(1.5, 2), 2)))
  })
})

test_that("bad input gets base R's error", {
  x <- as.mx.ndarray(c(1, 2))
  calls <- alist(
    dnorm(x, "a"), dnorm("a", x), dnorm(x, NULL), pnorm(x, list(1)), qexp(x, 1i), dpois(x),
    dgamma(x), dgamma(x, 1, "a"), dgamma(x, 1, 2, 3), dnbinom(x, 1), pnbinom(x, 1, 0.5, 2),
    dbinom(x, factor(2), 0.5), atan2(x, "a"), lbeta(x), dt(x, 1, ncp = "a")
  )
  for (call in calls) {
    want <- tryCatch(eval(call, list(x = c(1, 2))), error = conditionMessage)
    expect_identical(conditionMessage(expect_refused(eval(call), "argument")), want)
  }
})

test_that("distributions fuse, and single parameters add no work for their constants", {
  for (ctx in test_contexts()) {
    x <- mx.nd.wait(as.mx.ndarray(seq(0.1, 5, length.out = 1000), ctx))
    steps <- function(value) length(mx.nd.explain(value)$steps)
    expect_identical(steps(1 - pnorm(x * 2)), 3L)
    expect_lte(steps(dnorm(x, 1, 2, log = TRUE)), 5)
    expect_lte(steps(dgamma(x, 2, 3)), 10)
    expect_lte(steps(dt(x, 4)), 12)
  }
})
