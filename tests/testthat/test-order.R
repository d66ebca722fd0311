test_that("order, rank and the positions of extremes match base R", {
  on_each_device(function(ctx) {
    for (n in c(2, 30, 900, 70000)) {
      values <- list(x = tied(n), i = tied(n, "integer"), l = tied(n, "logical"), u = rnorm(n))
      values$x[is.nan(values$x)] <- NA
      calls <- alist(
        order(x), order(u), order(i, decreasing = TRUE), order(l, i, x), order(x, na.last = FALSE),
        order(i, -x, na.last = NA), order(l, x, decreasing = c(TRUE, FALSE), method = "radix"),
        order(factor(seq_len(n) %% 3), u, decreasing = TRUE), sort(u), sort(x, TRUE, TRUE),
        rank(x), rank(u), rank(l), rank(i, FALSE), rank(x, "keep", "min"), rank(i, NA, "max"),
        rank(x, ties.method = "first"), rank(i, FALSE, "last")
      )
      expect_base_answers(calls, values, ctx, arrays = TRUE)
      calls <- alist(which.max(x), which.min(i), which.max(l), which.min(u))
      expect_base_answers(calls, values, ctx, arrays = FALSE)
    }
    values <- list(v = c(a = 2, b = NA, c = 2, d = 1), none = c(NA, NaN), m = labelled_matrix(3, 2))
    calls <- alist(
      rank(v), rank(v, NA), rank(m), rank(none), order(none), order(m), which.max(v), which.min(m),
      which.max(none), which.min(v[0]), order(v[0]), rank(v[0]), order(v, 1:2),
      order(v, letters[1:4]), rank(v, ties.method = "random"), rank(v, ties.method = "other"),
      order(v, method = "other")
    )
    expect_base_answers(calls, values, ctx, native = FALSE)
  })
})

test_that("quantiles of every type match base R", {
  on_each_device(function(ctx) {
    for (n in c(1, 2, 17, 3000, 150000)) {
      values <- list(x = tied(n), i = tied(n, "integer", 0), u = exp(3 * stats::rnorm(n)))
      # Multiples of 1/64 are exact, so the rank that each picks does not depend on how a version of
      # R rounds.
      probs <- c(0, 1, sample(0:64, 5) / 64)
      calls <- c(
        lapply(1:9, function(type) bquote(quantile(x, probs, TRUE, type = .(type)))),
        alist(
          quantile(u), quantile(u, 1 / 3, names = FALSE), quantile(i, 0:100 / 100), median(u),
          median(x), median(x, TRUE), median(i), median(i[-1] > 0), IQR(u), IQR(x, TRUE, 6), mad(u),
          mad(i, 0, 1), mad(x, na.rm = TRUE), environment(ecdf(u))$y, ecdf(i)(-21:21 / 1.5),
          as.vector(ecdf(u)(c(x, u)))
        )
      )
      expect_base_answers(calls, values, ctx, native = n > 1, arrays = FALSE)
    }
    values <- list(v = c(3, NA, 1, 2), same = rep(1 / 3, 5000), wild = c(-Inf, Inf, 1e308, -1e308))
    calls <- alist(
      quantile(v), quantile(v, 2, TRUE), quantile(v, c(0.5, NA), TRUE), quantile(v[0]), IQR(v),
      quantile(v, numeric(), TRUE), quantile(v[2], na.rm = TRUE), median(v[0]), mad(v), ecdf(v[2]),
      quantile(same), quantile(wild), quantile(rep(wild, 2000), 1:7 / 8), capture.output(ecdf(v)),
      ecdf(wild)(0),
      summary(ecdf(same))
    )
    expect_base_answers(calls, values, ctx, native = FALSE)
  })
})

test_that("adjusted p-values match base R", {
  on_each_device(function(ctx) {
    methods <- c("holm", "hoch", "bonferroni", "BH", "BY", "fdr")
    calls <- c(quote(p.adjust(p)), lapply(methods, function(own) bquote(p.adjust(p, .(own)))))
    cases <- list(
      c(a = 0.02, b = NA, c = 0.001, d = 0.02, e = NaN, f = 1, g = 0),
      c(NA, 1.5),
      NA_real_,
      matrix(c(0L, 1L, 1L, 0L), 2),
      replace(round(stats::runif(5000)^8, 6), sample(5000, 50), NA)
    )
    for (p in cases) {
      expect_base_answers(calls, list(p = p), ctx, arrays = TRUE)
    }
    odd <- alist(
      p.adjust(p, "hommel"), p.adjust(p, "none"), p.adjust(p, n = 20), p.adjust(p, n = 2),
      p.adjust(p, "ho"), p.adjust(p[0])
    )
    expect_base_answers(odd, list(p = cases[[1]]), ctx, native = FALSE)
  })
})

test_that("intervals, bins and matches are those of base R", {
  on_each_device(function(ctx) {
    for (count in c(2, 7, 300)) {
      breaks <- sort(sample(-200:200, count)) / 8
      values <- list(x = tied(5000), i = tied(5000, "integer"), given = breaks, u = rexp(500))
      twice <- rep(breaks, each = 2)
      arrays <- alist(
        findInterval(x, breaks), findInterval(x, given, TRUE), findInterval(i, twice, FALSE, TRUE),
        findInterval(x, twice, TRUE, left.open = TRUE),
        findInterval(breaks, given, left.open = TRUE), cut(x, breaks, FALSE), x %in% breaks,
        i %in% c(NA, 1:count), x %in% c(given, NaN), i %in% x, breaks %in% i, x %in% c(NA, NA)
      )
      expect_base_answers(arrays, values, ctx, arrays = TRUE)
      plain <- alist(
        cut(x, breaks), cut(i, rev(breaks), right = FALSE, include.lowest = TRUE), cut(u, count),
        cut(x, breaks, seq_len(count - 1) %% 2, TRUE),
        cut(i, 4, dig.lab = 1, ordered_result = TRUE), match(i, count:1),
        match(x, c(NA, twice), 0L), match(i, x), 3 %in% i, 0.3 %in% i, hist(u, plot = FALSE),
        hist(i, count, plot = FALSE), hist(i, -20:20, right = FALSE, plot = FALSE),
        hist(i / 10, c(-3, 0.3, 2), plot = FALSE), hist(i / 10, c(-3, -1.1, 0.3, 2), plot = FALSE)
      )
      expect_base_answers(plain, values, ctx, arrays = FALSE)
    }
    values <- list(v = c(a = 2, b = NA, c = Inf, d = 1), one = c(5, 5))
    odd <- alist(
      findInterval(v, 2:1), findInterval(v, 1), findInterval(v[0], 1:2), findInterval(1:3, v),
      cut(v, 1), cut(v, c(1, 1, 2)), cut(v, 0:2, "a"), cut(one, 3), cut(v[0], 0:1), cut(v > 1, 2),
      v %in% numeric(), v[0] %in% 1, v %in% c("1", "a"), NA %in% v, hist(v, plot = FALSE),
      hist(v, 1:0, plot = FALSE), hist(one, plot = FALSE), hist(v, "FD", plot = FALSE)
    )
    expect_base_answers(odd, values, ctx, native = FALSE)
  })
})

test_that("a histogram is drawn, and named after its argument", {
  withr::local_pdf(NULL)
  heights <- c(volcano)
  want <- expect_invisible(hist(heights, main = "Maunga Whau", freq = FALSE))
  limits <- graphics::par("usr")
  graphics::plot(1)
  heights <- as.mx.ndarray(heights)
  expect_equal(expect_invisible(hist(heights, main = "Maunga Whau", freq = FALSE)), want)
  expect_equal(graphics::par("usr"), limits)
  expect_equal(hist(heights, probability = TRUE), want)
})

test_that("int64 values that are equal as doubles are told apart", {
  on_each_device(function(ctx) {
    long <- function(x) as.mx.ndarray(x, ctx, "int64")
    ids <- function(offsets) long(2^60) + long(offsets)
    table <- c(3, NA, 1, 3, 0)
    for (x in list(c(0:4, NA), rep(0:5, 1000))) {
      expect_identical(match(ids(x), ids(table)), match(x, table))
      expect_identical(as.vector(ids(x) %in% ids(table)), x %in% table)
      expect_identical(as.vector(findInterval(ids(x), ids(1:3))), findInterval(x, 1:3))
    }
  })
})
