test_that("gradients recorded from MXNet are matched", {
  expect_recorded_gradients(recorded("mxnet-grads.jsonl"), training = FALSE)
})

test_that("so are the gradients and the running statistics of training", {
  expect_recorded_gradients(recorded("mxnet-training.jsonl"), training = TRUE)
})

test_that("elementwise functions have their derivatives", {
  math <- alist(
    abs, sqrt, exp, expm1, log, log1p, log2, log10, sin, cos, tan, sinh, cosh, tanh, asin, acos,
    atan, asinh, atanh, gamma, lgamma, digamma, trigamma, sinpi, cospi, lfactorial, floor, sign, `-`
  )
  others <- alist(
    acosh(x + 1), tanpi(x / 2), trigamma(-x / 2 - 0.2), log(x, 3), log(5, x + 1), x^3, x^-1.5, x^0,
    2^x, x^rev(x), x * rev(x), 1 / x, x %% 0.27, 5 %% (x + 1), x %/% 0.27, atan2(x, rev(x) - 1),
    pmax(x, 0.5), pmin(0.5, x, rev(x) + 0.05), pmax(x, c(NA, 0.7, 0), na.rm = TRUE),
    ifelse(x > 0.5, sqrt(abs(x - 0.5)), x^2), ifelse(c(TRUE, FALSE, TRUE), x, -x^2),
    lbeta(x, rev(x)), lchoose(x + 3, 2), x * (x > 0.5), x + 1:6
  )
  calls <- c(lapply(math, function(name) as.call(c(name, quote(x)))), others)
  expect_derivatives(calls, c(0.4, 0.62, 0.75))
})

test_that("views, subscripts, assignments and joins have theirs", {
  skip_on_cran()
  calls <- alist(
    t(x), x[2, ], x[, 3], x[2:3, c(1, 3)], x[-1, -2], x[c(3, 1:2), ], x[c(1, 5, 5, 2, 12, 5)],
    x[12:1], x[c(1, 4, 7)], x[cbind(1:3, c(2, 2, 4))], x[, c(TRUE, FALSE)], x[[5]] * x[[2, 3]],
    x[-1, ] * x[-3, ] + x[1:2, 4:1], t(x)[2:7], (x * 2)[3, 2:3], t(t(x)^2)[, 2:3],
    aperm(array(x, c(2, 3, 2)), c(2, 3, 1))[, 2, ], rep(x, 2), rep(x[1:3], each = 2), rev(x),
    head(x, 2), tail(c(x), 3), diff(x), embed(c(x), 3), c(1, x, x[2]), cbind(1, x, x[, 1]),
    rbind(x, 2, x[1, ]), matrix(x, 2, byrow = TRUE), diag(x), diag(x[1, ]), x[upper.tri(x)],
    outer(x[, 1], x[1, ]), outer(x[, 1], x[1, ], function(a, b) a / b),
    kronecker(x[1:2, 1:2], x[, 3:4]), sweep(x, 2, x[1, ], "/"),
    sweep(matrix(1:12, 3), 1, x[, 1], "*"), replace(x, 2, x[7]^2), `[<-`(x, 2, 3, value = 0),
    `[<-`(x, 2, , value = x[1, ]^2), `[<-`(x, c(4, 4, 9), value = x[1]^2),
    `[<-`(x, c(4, 9, 4, 1), value = x[5:8]^2), `[<-`(x, 1:3, 2:4, value = x[1:3, 1:3]^2),
    `[<-`(x, x > 1, value = x[1]), `[[<-`(x, 3, value = x[[1]] * x[[3]]), `diag<-`(x, x[, 4]),
    mx.nd.pad(array(x, c(3, 4, 1, 1)), "reflect", c(1, 1, 1, 1, 0, 0, 0, 0)), mx.nd.tile(x, c(2, 1))
  )
  x <- matrix(c(0.3, 1.7, -0.6, 0.9, 1.2, -1.4, 0.5, 2.1, -0.2, 1.5, 0.7, -0.8), 3)
  expect_derivatives(calls, x)
})

test_that("reductions, scans, sorts and statistics have theirs", {
  skip_on_cran()
  groups <- c(1, 2, 1, 3, 2, 1)
  calls <- alist(
    sum(x), mean(x), prod(x), max(x), min(x, 0), range(x), max(0, x), sum(1, x, x^2),
    sum(x * c(1, NA), na.rm = TRUE), mean(x * c(NA, 1), na.rm = TRUE),
    max(x * c(NA, 1), na.rm = TRUE), prod(x - 0.3), prod(c(x[1:3], x[1]) - 0.3), rowSums(x),
    colMeans(x), apply(x, 1, max), apply(x, 2, prod), apply(x, 1, function(v) sum(v^2) / v[1]),
    apply(x, 2, function(v) if (TRUE) rev(v)^2), apply(diag(2), 1, function(v) v %*% x[1:2, ]),
    cumsum(x), cumprod(x), cumprod(x - 0.3), cummax(x), cummin(x), sort(x), x[order(x)],
    x * rank(x), x[which.max(x)], median(x), quantile(x, c(0.2, 0.9)), IQR(x), mad(x), sd(x),
    var(c(x)), var(x), cor(x), cov(x, x^2), scale(x), attr(scale(x), "scaled:scale"),
    weighted.mean(x, x^2), weighted.mean(1:6, x^2), rowsum(c(x), groups),
    tapply(c(x), groups, mean), ave(c(x), groups), mx.nd.group(c(x), groups, "max"),
    mx.nd.rolling(c(x), 3, "mean")[3:6], as.matrix(dist(x)), mx.nd.softmax(x),
    mx.nd.log.softmax(x, axis = 0), norm(x, "F"), norm(x), mx.nd.sum(x, along = 1),
    mx.nd.topk(x, k = 2, ret_typ = "value")
  )
  expect_derivatives(calls, matrix(c(0.3, 1.7, -0.6, 0.9, 1.25, -1.4), 3))
})

test_that("products and factorisations have theirs", {
  skip_on_cran()
  b <- matrix(c(1, -2, 0.5, 3, 1, 2), 3)
  calls <- alist(
    x %*% x, x %*% b, t(b) %*% x, x[1, ] %*% x, crossprod(x), tcrossprod(x, x^2), solve(x),
    solve(x, b), solve(x, x[, 1]^2), solve(diag(3) + 1, x), chol(x), chol2inv(x), backsolve(x, b),
    backsolve(x, x[1, ], transpose = TRUE), forwardsolve(x, x^2), det(x), determinant(x)$modulus,
    eigen(x + t(x))$values, eigen(x, TRUE, TRUE)$values, svd(x)$d, svd(x[1:2, ], 0, 0)$d,
    norm(x, "2"), qr.solve(x[, 1:2], b), qr.solve(b, x), mahalanobis(t(b), x[1, ], crossprod(x)),
    cov2cor(crossprod(x)), toeplitz(as.vector(x[1, ])), x[, 1] %o% b[, 1],
    unlist(mx.nd.linalg.gelqf(x[, 1:2])), mx.nd.linalg.potri(x),
    mx.nd.linalg.inverse(array(c(x, t(x)), c(3, 3, 2))), mx.nd.linalg.slogdet(x)[[2]]
  )
  x <- matrix(c(3, 0.4, -0.6, 0.7, 2.2, 0.3, -0.5, 0.9, 1.6), 3)
  expect_derivatives(calls, x)
  # With some BLAS, an eigenvector changes its sign between the steps of the differences.
  vectors <- alist(
    eigen(x, TRUE)$vectors^2, svd(x[, 1:2])$u, svd(x[1:2, ])$v, prcomp(rbind(x, 1))$x[, 1]
  )
  expect_derivatives(vectors, x, replayable = FALSE)
})

test_that("distributions have theirs by each continuous parameter, also at usual starting values", {
  skip_on_cran()
  forms <- function(name, ...) {
    args <- as.list(substitute(list(...)))[-1]
    options <- list(NULL, list(log = TRUE))
    if (!startsWith(name, "d")) {
      options <- list(NULL, list(lower.tail = FALSE, log.p = startsWith(name, "p")))
    }
    lapply(options, function(own) as.call(c(as.name(name), args, own)))
  }
  placed <- lapply(c("norm", "logis", "cauchy"), function(name) {
    c(
      forms(paste0("d", name), x[1], x[2], x[3] + 1),
      forms(paste0("p", name), x[1], x[2], x[3] + 1),
      forms(paste0("q", name), x[1] / 4 + c(0.5, 0.05), x[2], x[3] + 1)
    )
  })
  positive <- lapply(
    c("dlnorm", "plnorm", "dweibull", "pweibull", "dgamma", "pgamma"),
    function(name) {
      forms(name, x[1] + c(1, 2.5), x[2] + 1, x[3] + 1)
    }
  )
  calls <- c(
    unlist(placed),
    unlist(positive),
    forms("dbeta", x[1] / 4 + 0.5, x[2] + 1, x[3] + c(1, 3)),
    forms("pbeta", x[1] / 4 + 0.5, x[2] + 1, x[3] + c(1, 3)),
    forms("dexp", x[1] + 1, x[2] + 1),
    forms("pexp", x[1] + 1, x[2] + 1),
    forms("qexp", x[1] / 4 + 0.5, x[2] + 1),
    forms("qweibull", x[1] / 4 + 0.5, x[2] + 1, x[3] + 1),
    forms("qlnorm", x[1] / 4 + 0.5, x[2], x[3] + 1),
    forms("dunif", 0.5, x[1] - 1, x[2] + 2),
    forms("punif", x[3], x[1] - 1, x[2] + 2),
    forms("dt", x[1] + c(0, 3), x[2] + 1),
    forms("pt", x[1] + c(0, 3), x[2] + c(1, 30)),
    forms("dchisq", x[1] + 1, x[2] + 1:2),
    forms("pchisq", x[1] + 1, x[2] + 1:2),
    forms("dpois", 0:3, x[1] + 1),
    forms("ppois", 0:3, x[1] + 1),
    forms("dbinom", 0:3, 3, plogis(x[1])),
    forms("dbinom", 0:1, 1, plogis(x[1])),
    forms("pbinom", 0:2, 3, plogis(x[1])),
    forms("dnbinom", 0:3, x[1] + 1, plogis(x[2])),
    forms("pnbinom", 0:3, x[1] + 1, plogis(x[2])),
    forms("dnbinom", 0:3, x[1] + 1, mu = x[2] + 1),
    forms("pgamma", 90 + x[1], 100 + x[2]),
    alist(lbeta(x[1] + 1, x[2] + 1), lchoose(x[1] + 3, 0:3)),
    alist(qnorm(x[1] - 800, log.p = TRUE), pnorm(x[1] - 40, log.p = TRUE))
  )
  expect_derivatives(calls, c(0, 0, 0))
  expect_derivatives(calls[c(TRUE, FALSE, FALSE)], c(0.3, -0.4, 0.7))
})

test_that("random compositions match finite differences", {
  skip_on_cran()
  withr::local_seed(17)
  steps <- alist(
    tanh(a), exp(a / 3), a^2 / 2, log1p(a^2), a * b, a / (2 + b^2), a - b, t(a), a %*% b / 3,
    a[3:1, ], a[, c(2, 3, 1)], a[c(1, 1, 3), ], a * rowSums(b), sweep(a, 2, colMeans(b)),
    a * sum(b) / 9, matrix(cumsum(a), 3), outer(a[, 1], b[2, ]), `[<-`(a, 2, , value = b[, 1]),
    `[<-`(a, 5, value = b[2]), cbind(a[, 1:2], b[3, ]), solve(crossprod(a) + diag(3), b),
    chol(tcrossprod(a) + diag(3)), ifelse(diag(3) > 0, a, b), plogis(a), a + diag(diag(b))
  )
  grow <- function(depth) {
    if (depth == 0) {
      return(quote(x))
    }
    parts <- list(a = grow(depth - 1), b = grow(sample(depth, 1) - 1))
    do.call(substitute, list(pick(steps), parts))
  }
  count <- as.integer(Sys.getenv("MXND_COMPOSITIONS", 40))
  expect_derivatives(replicate(count, grow(3)), matrix(stats::rnorm(9) / 2, 3))
})

test_that("a branch that is not taken adds nothing, to the second order", {
  f <- function(x) sum(suppressWarnings(ifelse(x > 0, x * log(x) + sqrt(x), x^2)))
  expect_equal(mx.grad(f)(c(-1, 0, 1)), c(-2, 0, 1.5))
  expect_equal(mx.hessian(f)(c(-1, 0, 1)), diag(c(2, 2, 0.75)))
})

test_that("ties share a gradient equally", {
  expect_identical(mx.grad(max)(c(1, 3, 3)), c(0, 0.5, 0.5))
  softplus <- function(z) pmax(z, 0) + log1p(exp(-abs(z)))
  expect_identical(mx.grad(softplus)(0), 0.5)
})

test_that("a gamma draw moves with its shape as a quantile does", {
  draws <- function(shape) {
    mx.set.seed(1)
    mx.nd.sample.gamma(shape, 1, shape = 5, dtype = "float64")
  }
  withr::defer(the$stream <- NULL)
  shares <- stats::pgamma(as.vector(draws(2.5)), 2.5)
  want <- differences(function(shape) stats::qgamma(shares, shape), 2.5)
  expect_equal(unname(mx.jacobian(draws)(2.5)), want, tolerance = 1e-7)
})

test_that("large arrays in any memory order have the same gradient as by hand", {
  for (ctx in test_contexts()) {
    withr::local_seed(1)
    values <- matrix(stats::rnorm(6e4), 300)
    weights <- matrix(stats::rnorm(2e3), 200)
    f <- function(x, w) sum(tanh(x %*% w)^2) + sum(x[-1, ] * x[-300, ])
    hidden <- tanh(values %*% weights)
    back <- 2 * hidden * (1 - hidden^2)
    want <- list(
      x = back %*% t(weights) + rbind(values[-1, ], 0) + rbind(0, values[-300, ]),
      w = crossprod(values, back)
    )
    for (g in c(mx.grad(f, 1:2), mx.compile(mx.grad(f, 1:2)))) {
      for (round in 1:3) {
        got <- g(scrambled(values, ctx), scrambled(weights, ctx))
        expect_equal(lapply(got, as.array), want)
      }
    }
  }
})
