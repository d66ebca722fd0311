# Each family of operators on large float64 arrays in random memory orders, against base R.

# Evaluates `ours` with the named arrays of `inputs` on each context, and `theirs` with them plain.
# nolint start: object_usage_linter. It cannot see the helpers.
expect_family <- function(inputs, ...) {
  pairs <- eval(substitute(alist(...)))
  wanted <- lapply(pairs, function(pair) eval(pair[[3]], inputs))
  for (ctx in test_contexts()) {
    for (k in seq_along(pairs)) {
      got <- eval(pairs[[k]][[2]], lapply(inputs, scrambled, ctx, "float64"))
      want <- as.array(wanted[[k]] + 0)
      testthat::expect_identical(ctx(got), ctx)
      expect_same(got + 0, want, 1e-11, info = deparse1(pairs[[k]]))
    }
  }
}
# nolint end

normals <- function(...) {
  array(stats::rnorm(prod(...)), c(...))
}

test_that("elementwise operators and activations", {
  withr::local_seed(1)
  expect_family(
    list(x = normals(70, 33, 65), y = normals(70, 33, 65), v = normals(1, 33)),
    mx.nd.erf(x) ~ 2 * pnorm(x * sqrt(2)) - 1,
    mx.nd.erfinv(tanh(x)) ~ qnorm((tanh(x) + 1) / 2) / sqrt(2),
    mx.nd.cbrt(x) ~ sign(x) * abs(x)^(1 / 3),
    mx.nd.round(x * 9) ~ round(x * 9),
    mx.nd.gammaln(x) ~ lgamma(x),
    mx.nd.clip(x, -1, 0.5) ~ pmin(pmax(x, -1), 0.5),
    mx.nd.cast(x * 9, "int8") ~ trunc(x * 9),
    mx.nd.add.n(list(x, y, x)) ~ x + y + x,
    mx.nd.broadcast.hypot(x, v) ~ sqrt(sweep(x^2, 2, v^2, "+")),
    mx.nd.broadcast.power(abs(x), v) ~ sweep(abs(x), 2, v, "^"),
    mx.nd.broadcast.greater(x, v) ~ sweep(x, 2, v, ">"),
    mx.nd.where(x > 0, x, y) ~ ifelse(x > 0, x, y),
    mx.nd.Activation(x, "softrelu") ~ log1p(exp(x)),
    mx.nd.LeakyReLU(x, act_type = "gelu") ~ x * pnorm(x),
    mx.nd.softmax(x, axis = 1) ~ proportions(exp(x), c(1, 3)),
    mx.nd.log.softmax(x * 500) ~ apply(x * 500, 2:3, function(v) {
      v - max(v) - log(sum(exp(v - max(v))))
    })
  )
})

test_that("reductions and orderings", {
  withr::local_seed(2)
  expect_family(
    list(x = normals(70, 33, 65)),
    mx.nd.sum(x, c(0, 2)) ~ apply(x, 2, sum),
    mx.nd.mean(x, 1, exclude = TRUE) ~ apply(x, 2, mean),
    mx.nd.prod(x, 1) ~ apply(x, c(1, 3), prod),
    mx.nd.nansum(mx.nd.sqrt(x), 0) ~ rowSums(sqrt(pmax(x, 0)), dims = 2),
    mx.nd.norm(x * 1e200) / 1e200 ~ sqrt(sum(x^2)),
    mx.nd.moments(x, 0)[[2]] ~ apply(x, 1:2, var) * 64 / 65,
    mx.nd.cumsum(x) ~ cumsum(x),
    mx.nd.argmax(x, 1) ~ apply(x, c(1, 3), which.max) - 1,
    mx.nd.argmin(x) ~ which.min(x) - 1,
    mx.nd.sort(x) ~ apply(x, 2:3, sort),
    mx.nd.argsort(round(x), 0, FALSE) ~ aperm(apply(-round(x), 1:2, order), c(2, 3, 1)) - 1,
    mx.nd.topk(x, k = 3, ret_typ = "mask") ~ apply(-x, 2:3, rank) <= 3
  )
})

test_that("shapes, joins and slices", {
  withr::local_seed(3)
  expect_family(
    list(x = normals(70, 33, 65), m = normals(400, 300)),
    mx.nd.reshape(x, c(-3, 0)) ~ array(x, c(70 * 33, 65)),
    mx.nd.swapaxes(x, 0, 1) ~ aperm(x, c(1, 3, 2)),
    mx.nd.flip(x, c(0, 2)) ~ x[70:1, , 65:1],
    mx.nd.tile(m, c(2, 3)) ~ m[rep(1:400, 2), rep(1:300, 3)],
    mx.nd.repeat(m, 2, 0) ~ m[, rep(1:300, each = 2)],
    mx.nd.pad(m, "reflect", c(2, 1, 0, 3)) ~ m[c(2, 1:400, 399:398), c(4:2, 1:300)],
    mx.nd.pad(m, "constant", c(1, 0, 0, 1), 7) ~ cbind(7, rbind(m, 7)),
    mx.nd.concat(list(m, -m), dim = 1) ~ rbind(m, -m),
    mx.nd.stack(list(m, -m), 1) ~ aperm(array(c(m, -m), c(400, 300, 2)), c(1, 3, 2)),
    mx.nd.split(x, 3, 1)[[2]] ~ x[, 12:22, ],
    mx.nd.crop(x, c(30, 2), c(3, 60), c(-3, 2)) ~ x[, seq(31, 5, -3), seq(3, 60, 2)],
    mx.nd.depth.to.space(mx.nd.space.to.depth(mx.nd.reshape(m, c(20, 20, 3, -1)), 5), 5) ~
      array(m, c(20, 20, 3, 100))
  )
})

test_that("indexing", {
  withr::local_seed(4)
  at <- cbind(sample(0:299, 5e4, TRUE), sample(0:399, 5e4, TRUE))
  expect_family(
    list(m = normals(400, 300), i = array(sample(0:399, 300, TRUE)), at = at, v = normals(5e4)),
    mx.nd.take(m, i, 0, "wrap") ~ m[, i %% 300 + 1],
    mx.nd.pick(m, i) ~ m[cbind(i + 1, 1:300)],
    mx.nd.one.hot(i, 400) ~ outer(0:399, i, "=="),
    mx.nd.fill.element.0index(m, -i, i) ~ replace(m, cbind(i + 1, 1:300), -i),
    mx.nd.gather.nd(m, at) ~ m[at[, 2:1] + 1],
    mx.nd.scatter.nd(v, at, c(400, 300)) ~ replace(m * 0, at[, 2:1] + 1, v),
    mx.nd.ravel.multi.index(at, c(400, 300)) ~ at[, 1] * 400 + at[, 2],
    mx.nd.unravel.index(at[, 1] * 400 + at[, 2], c(400, 300)) ~ at
  )
})

test_that("linear algebra", {
  withr::local_seed(5)
  m <- normals(300, 150)
  inputs <- list(m = m, s = crossprod(m) / 300, b = normals(40, 40, 9), t = normals(3, 3, 5000))
  expect_family(
    inputs,
    mx.nd.dot(m, m, transpose_b = TRUE) ~ crossprod(m),
    mx.nd.batch.dot(b, exp(b)) ~ simplify2array(Map(`%*%`, asplit(exp(b), 3), asplit(b, 3))),
    mx.nd.batch.dot(t, -t) ~ simplify2array(Map(`%*%`, asplit(-t, 3), asplit(t, 3))),
    mx.nd.linalg.gemm(s, m, m, alpha = 2, beta = 3) ~ 2 * m %*% s + 3 * m,
    mx.nd.linalg.trmm(s, m) ~ m %*% (s * upper.tri(s, TRUE)),
    mx.nd.linalg.trsm(s, m) ~ m %*% solve(s * upper.tri(s, TRUE)),
    mx.nd.linalg.potrf(s) ~ chol(s),
    mx.nd.linalg.potri(mx.nd.linalg.potrf(s)) ~ solve(s),
    mx.nd.linalg.inverse(s) ~ solve(s),
    mx.nd.linalg.det(t) ~ apply(t, 3, det),
    mx.nd.linalg.slogdet(s)[[2]] ~ c(determinant(s)$modulus),
    mx.nd.linalg.gelqf(m)[[1]] ~ qr.Q(qr(m)),
    mx.nd.linalg.extracttrian(s) ~ s[upper.tri(s, TRUE)],
    mx.nd.diag(m, 2) ~ m[row(m) - col(m) == 2],
    mx.nd.khatri.rao(list(s, s[, 1:4])) ~ s[, rep(1:150, each = 4)] * s[, rep(1:4, 150)]
  )
})

test_that("densities", {
  withr::local_seed(6)
  n <- matrix(stats::rpois(1e5, 4) + 0, 500)
  expect_family(
    list(x = abs(normals(500, 200)), n = n, p = array(stats::runif(200))),
    mx.nd.random.pdf.normal(x, p, sigma = p + 1) ~ dnorm(x, p[col(x)], p[col(x)] + 1),
    mx.nd.random.pdf.gamma(x, p + 1, TRUE, p) ~ dgamma(x, p[col(x)] + 1, p[col(x)], log = TRUE),
    mx.nd.random.pdf.poisson(n, p * 9) ~ dpois(n, p[col(n)] * 9),
    mx.nd.random.pdf.negative.binomial(n, p * 9, p = p) ~ dnbinom(n, p[col(n)] * 9, p[col(n)])
  )
})
