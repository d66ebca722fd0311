test_that("solutions, determinants and Cholesky factors match base R", {
  on_each_device(function(ctx) {
    for (side in c(1, 5, 150, 260)) {
      values <- list(
        a = labelled_matrix(side, side) + diag(3, side),
        s = positive_definite(side),
        v = stats::rnorm(side),
        b = labelled_matrix(side, 2),
        many = matrix(stats::rnorm(side * 300), side),
        i = matrix(sample(9L, side^2, TRUE), side)
      )
      values$r <- chol(values$s)
      given <- values$s
      arrays <- alist(
        solve(a), solve(a, v), solve(s, b), solve(s, many), solve(given, b), solve(i), chol(s),
        chol2inv(r), backsolve(r, v), backsolve(s, b, transpose = TRUE), backsolve(r, many),
        forwardsolve(t(r), many), forwardsolve(s, v, 1), backsolve(given, many, upper.tri = FALSE),
        mahalanobis(t(many), v, s), mahalanobis(v, FALSE, s, TRUE), mahalanobis(t(b), v, given)
      )
      expect_base_answers(arrays, values, ctx, arrays = TRUE, tolerance = 1e-9)
      plain <- c(
        alist(det(a), det(-s), determinant(i), determinant(a, FALSE), norm(a), eigen(s)$values),
        lapply(c("1", "i", "F", "M", "2"), function(type) bquote(norm(many, .(type)))),
        alist(eigen(a, TRUE, TRUE), svd(a)$d),
        if (side < 256) alist(eigen(s), svd(a)) else alist(abs(eigen(s)$vectors), abs(svd(a)$u))
      )
      expect_base_answers(plain, values, ctx, arrays = FALSE, tolerance = 1e-9)
    }
    values <- list(
      flat = matrix(c(1, 2, 2, 4), 2),
      nearly = matrix(c(1, 1, 1, 1 + 2e-16), 2),
      gap = matrix(c(1, NA, 0, 1), 2),
      turn = matrix(c(0, 1, -1, 0), 2),
      wide = matrix(1:6 + 0, 2),
      tiny = diag(c(3e-200, 2e-200)) + 1e-200
    )
    odd <- alist(
      solve(flat), solve(nearly), solve(nearly, tol = 0), solve(gap), solve(wide), solve(turn, 1:3),
      solve(turn, gap), chol(flat), chol(turn), chol(wide), chol(gap), chol(tiny, pivot = TRUE),
      backsolve(turn, 1:2), backsolve(flat, 1), backsolve(flat, gap), chol2inv(turn), det(flat),
      det(gap), det(wide), eigen(turn), eigen(gap), eigen(wide), eigen(flat * 0), norm(gap),
      norm(flat, "x"), eigen(tiny)$values * 1e200, svd(tiny)$d * 1e200, norm(tiny, "F") * 1e200,
      solve(flat[0, 0]), mahalanobis(wide, 1:3, flat), mahalanobis(turn, 1:2, flat)
    )
    expect_base_answers(odd, values, ctx, native = FALSE)
  })
})

test_that("large triangles are right at the edges of panels and tiles, and stay on a GPU", {
  on_each_device(function(ctx) {
    for (side in c(129, 160, 353)) {
      s <- unname(positive_definite(side))
      values <- list(s = s, r = chol(s), v = stats::rnorm(side))
      values$b <- matrix(stats::rnorm(side * 257), side)
      values$half <- replace(s, lower.tri(s), NA)
      calls <- alist(
        chol(s), chol2inv(r), backsolve(r, v), backsolve(r, b[, 1:65], transpose = TRUE),
        backsolve(r, b), forwardsolve(t(r), v), forwardsolve(t(r), b, transpose = TRUE)
      )
      expect_base_answers(calls, values, ctx, arrays = TRUE, tolerance = 1e-10)
      odd <- alist(
        chol(half), backsolve(half, v), chol(`[<-`(s, side, side, value = -1)), chol(s * 0),
        chol(`[<-`(s, 2, 100, value = NaN)), backsolve(`[<-`(r, 70, 70, value = 0), b),
        chol2inv(`[<-`(r, side, side, value = 0)), backsolve(r, replace(v, 40, NA)),
        chol(s * 1e-300) * 1e150
      )
      expect_base_answers(odd, values, ctx, native = FALSE, tolerance = 1e-10)
      batch <- as.mx.ndarray(array(c(s, 4 * s), c(side, side, 2)), ctx)
      expect_equal(c(plain(mx.nd.linalg.potrf(batch))), c(values$r, 2 * values$r))
      if (ctx$device == "gpu") {
        x <- mx.nd.wait(as.mx.ndarray(s, ctx))
        profile <- mx.profile(backsolve(chol(x), x))
        expect_false("host library" %in% profile$what)
        expect_lt(sum(profile$bytes, na.rm = TRUE), 1000)
      }
    }
  })
})

test_that("tall matrices are decomposed as in base R, however well they are conditioned", {
  on_each_device(function(ctx) {
    for (dims in list(c(2, 1), c(9, 4), c(2000, 30))) {
      for (overlap in c(0, 200, 1e6)) {
        x <- labelled_matrix(dims[[1]], dims[[2]]) + overlap * stats::rnorm(dims[[1]])
        x <- x * rep(10^(seq_len(ncol(x)) %% 3), each = nrow(x))
        values <- list(x = x, y = stats::rnorm(nrow(x)), ys = labelled_matrix(nrow(x), 2))
        given <- qr(x)
        calls <- alist(
          qr(x), qr.Q(qr(x)), qr.coef(qr(x), y), qr.coef(given, ys), qr.solve(x, y),
          qr.qy(given, ys), qr.qty(given, y), qr.resid(qr(x), ys), qr.fitted(given, y),
          qr.solve(given, ys), svd(x), svd(t(x)), svd(x, 0, 0), svd(x, 1, 0), prcomp(x, rank. = 1),
          prcomp(x, scale. = TRUE), prcomp(x, FALSE, FALSE, tol = 0.5)
        )
        tolerance <- 1e-11 * (10 + overlap)
        expect_base_answers(calls, values, ctx, native = overlap == 0, tolerance = tolerance)
      }
    }
    design <- cbind(1, rep(0:1, 4), rep(c(0, 1), each = 4))
    values <- list(design = design, twice = cbind(design, 1), gap = replace(design, 2, NA))
    values$y <- sin(1:8)
    odd <- alist(
      qr(design), qr(design[, 2:3]), qr(twice), qr.coef(qr(twice), y), qr.solve(twice, y), qr(gap),
      qr(t(design)), qr(design, LAPACK = TRUE), qr.coef(qr(design), y[-1]),
      qr.resid(qr(design), gap), svd(gap), svd(twice)$d, dim(svd(design, 8)$u), svd(design[0, ]),
      prcomp(gap), prcomp(design, scale. = TRUE), prcomp(design, center = 1:2)
    )
    expect_base_answers(odd, values, ctx, native = FALSE)
  })
})

test_that("covariances, correlations and distances match base R", {
  on_each_device(function(ctx) {
    for (rows in c(12, 700)) {
      m <- labelled_matrix(rows, 4) + 1e6
      values <- list(
        m = m,
        gaps = replace(m, c(2, rows + 3, rows + 5), NA),
        i = matrix(sample(5L, 2 * rows, TRUE), rows),
        v = stats::rexp(rows) * 1e-180
      )
      forms <- alist(
        f(m), f(i), f(m, i), f(i, m[, 1]), f(seq_len(rows), m), f(m[, 1], i[, 2]), f(gaps),
        f(gaps, i), f(gaps, use = "complete"), f(gaps, use = "pairwise"), f(i, gaps, "pair"),
        f(m, use = "all.obs"), f(i, m, method = "spearman"), f(gaps, NULL, "na.or", "s")
      )
      for (f in c(cor, cov)) {
        expect_base_answers(forms, values, ctx, arrays = FALSE, tolerance = 1e-9)
      }
      variances <- alist(var(m[, 1], i[, 1]), var(gaps, na.rm = TRUE), var(gaps, use = "p"))
      expect_base_answers(variances, values, ctx, tolerance = 1e-9)
      distances <- alist(
        dist(m), dist(gaps), dist(i, "man"), dist(gaps, "maximum", TRUE),
        dist(i[, 1], upper = TRUE), dist(gaps, "minkowski", p = 3), dist(gaps[, 1]),
        cor(v, m[, 1] * 1e200)
      )
      expect_base_answers(distances, values, ctx, arrays = FALSE)
    }
    values <- list(m = cbind(1:4, 2, c(1, NA, Inf, 2)), v = c(1, 3, 2, 5))
    odd <- alist(
      cor(m), cov(m), cor(m, use = "all.obs"), cor(m, use = "pairwise"), cor(v), cor(v, 1:3),
      cor(m[1, , drop = FALSE]), cov(m[0, ]), cor(v, v^2, method = "kendall"),
      cor(v, v, use = "other"), cor(v, m[, 3], method = "spearman"), cor(iris[1:4, 1:2], v),
      dist(m), dist(m, "canberra"), dist(m, "other"), dist(m, "minkowski", p = -1), dist(v[1]),
      dist(m[, 0])
    )
    expect_base_answers(odd, values, ctx, native = FALSE)
  })
})

test_that("distances that cannot fit in memory are refused at once", {
  expect_refused(dist(mx.nd.ones(c(1e7, 1), mx.cpu())), "memory")
})

test_that("float32 stays so in arrays, and summaries of it are worked out in float64", {
  a <- single(positive_definite(4))
  x <- mx.nd.array(a)
  arrays <- list(solve(x), solve(x, 1:4), chol(x), backsolve(x, a), matrix(x, 2), diag(x))
  expect_identical(unique(vapply(arrays, mx.nd.dtype, "")), "float32")
  expect_equal(list(cor(x), det(x), svd(x)$d), list(cor(a), det(a), svd(a)$d), tolerance = 1e-13)
})

test_that("Fourier transforms and filters match base R", {
  on_each_device(function(ctx) {
    for (n in c(1, 30, 1009)) {
      values <- list(
        v = stats::rnorm(n),
        w = stats::runif(n),
        m = labelled_matrix(n, 3, c(random_array(3 * n, "integer", 0))),
        cube = array(stats::rnorm(40 * n), c(20, n, 2)),
        gaps = c(random_array(n + 40, na = 0.01))
      )
      long <- stats::rnorm(25)
      plain <- alist(
        fft(v), fft(v, TRUE), fft(m), fft(cube, inverse = TRUE), mvfft(m), mvfft(t(m), TRUE),
        filter(gaps, 1:3), filter(gaps, 1:4, sides = 1), filter(gaps, long), filter(m, 2),
        filter(gaps, 1:4, circular = TRUE), filter(gaps, long, "conv", 1, TRUE),
        filter(gaps, 0.9, "recursive"), filter(m, c(0.5, -0.2), "r", init = matrix(1:6, 2)),
        filter(v, c(0.5, 0.1), "r", init = 1:2), filter(cbind(gaps, 1), long)
      )
      expect_base_answers(plain, values, ctx, arrays = FALSE)
      arrays <- alist(
        convolve(v, w), convolve(v, w, FALSE), convolve(v, long, type = "open"),
        convolve(c(v, w, 1), c(w, 2), type = "filter"), convolve(1:3, w, type = "o")
      )
      expect_base_answers(arrays, values, ctx, arrays = TRUE)
    }
    values <- list(v = c(a = 1, b = 4, c = 2), gap = c(1, NA, Inf, 2))
    odd <- alist(
      fft(v), fft(gap), fft(v[0]), mvfft(v), filter(v, 1:4), filter(v, c(1, NA)),
      filter(v, 1, sides = 3), filter(v, 1:2, "r", init = 1), filter(v, 1, "other"),
      convolve(v, 1:2), convolve(v, v), convolve(gap, 1:4)
    )
    expect_base_answers(odd, values, ctx, native = FALSE)
    expect_refused(mvfft(mx.nd.array(1:4, ctx)), "shape", "multivariate")
  })
})
