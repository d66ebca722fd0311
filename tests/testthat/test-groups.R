test_that("summaries by group match base R", {
  on_each_device(function(ctx) {
    for (n in c(12, 3000)) {
      values <- list(
        x = c(random_array(n, na = 0.002)) + 1e6,
        i = c(random_array(n, "integer", 0.002)),
        m = labelled_matrix(n, 3, c(random_array(3 * n, na = 0.002))),
        g = sample(c(-3L, 0L, 4:6), n, TRUE),
        gaps = sample(c(1e9, 0.5, -2, NA), n, TRUE),
        l = c(random_array(n, "logical")),
        f = factor(sample(c("b", "a", NA), n, TRUE), c("b", "unused", "a")),
        text = sample(c("x", "Y", "z"), n, TRUE)
      )
      by_each <- function(fun) {
        list(
          bquote(tapply(x, g, .(fun))), bquote(tapply(i, list(a = f, b = gaps), .(fun))),
          bquote(ave(x, gaps, FUN = .(fun))), bquote(ave(i, l, FUN = .(fun)))
        )
      }
      funs <- alist(sum, mean, min, max, length, sd, var, median)
      expect_base_answers(unlist(lapply(funs, by_each)), values, ctx, native = n > 12)
      summaries <- alist(
        tapply(x, text, "mean", na.rm = TRUE), tapply(l, g, sum, na.rm = TRUE),
        tapply(x, f, function(v) median(v, na.rm = TRUE)), rowsum(m, g),
        rowsum(i, text, na.rm = TRUE), rowsum(x, factor(text, c("z", "w", "Y", "x"))), tabulate(g),
        tabulate(i, 4), tabulate(x - 1e6, 9), table(g), table(gaps), table(l, f),
        table(a = g, i > 0, text), table(g, dnn = "key"), table(g, useNA = "ifany"),
        weighted.mean(x, g), weighted.mean(i, m[, 1] > 0, na.rm = TRUE),
        weighted.mean(x, na.rm = TRUE), weighted.mean(m, seq_along(m), na.rm = TRUE)
      )
      expect_base_answers(summaries, values, ctx, arrays = FALSE)
    }
    values <- list(
      v = c(a = 1, b = NA, c = Inf, d = 4),
      big = c(2000000000L, 2000000000L, 1L, NA),
      g = c(1, 2, NaN, 1),
      near = 0.1 + c(0, 1e-17, 0, 1) * 2
    )
    odd <- alist(
      ave(big, g, c("a", "b", "a", "a")),
      tapply(v, g, sum), tapply(v, 1:3, sum), tapply(v, g, range), tapply(v, g, min, na.rm = TRUE),
      tapply(v, near, max), tapply(v, g), tapply(v, g, sum, default = 0), tapply(v[0], g[0], sum),
      tapply(big, c(1, 1, 2, 2), sum), ave(v), ave(v, g), ave(v, g, FUN = cumsum), rowsum(v, g),
      rowsum(big, c(1, 1, 2, 2)), rowsum(v, 1:3), rowsum(v > 1, g), rowsum(v, c(2, 1, 2, 1), FALSE),
      tabulate(v[0]), tabulate(v > 1), tabulate(g, -1), table(g), table(near),
      table(v, useNA = "ifany"), table(v, 1:3), table(v[0]), table(v, exclude = 1),
      weighted.mean(v, c(1, 0, 0, 2)), weighted.mean(v, 1:3), weighted.mean(v[0], numeric()),
      weighted.mean(v[-2], c(NA, 0, 1))
    )
    expect_base_answers(odd, values, ctx, native = FALSE)
  })
})

# What mx.nd.group() and mx.nd.rolling() give for the values `v`.
summary_by_hand <- function(v, name, na.rm, probs) {
  v <- if (na.rm) v[!is.na(v)] else v
  if (name == "count") {
    length(v)
  } else if (name == "quantile") {
    stats::quantile(if (anyNA(v)) numeric() else v, probs, names = FALSE)
  } else if (length(v) == 0 && name %in% c("min", "max")) {
    v[NA_integer_]
  } else {
    get(name)(if (name == "median") v + 0 else v)
  }
}

test_that("groups of any size are summarised along any dimension", {
  on_each_device(function(ctx) {
    for (type in c("double", "integer")) {
      a <- random_array(c(3, 400, 2), type, 0.01)
      group <- sample(c(letters, NA), 400, TRUE, 1.3^(1:27))
      for (name in setdiff(summary_names, "quantile")) {
        for (na.rm in c(FALSE, TRUE)) {
          by_group <- function(v) tapply(v, group, summary_by_hand, name, na.rm)
          want <- aperm(apply(a, c(1, 3), by_group), c(2, 1, 3))
          expect_same(mx.nd.group(scrambled(a, ctx), group, name, 2, na.rm), want, 1e-12, name)
        }
      }
      got <- mx.nd.group(scrambled(a, ctx), group, quantile, 2, TRUE, c(0.1, 0.7))
      want <- sapply(split(a[3, , 2], group), quantile, c(0.1, 0.7), TRUE)
      expect_same(got[, 3, , 2], want, 1e-12)
    }
  })
  expect_equal(
    as.array(mx.nd.group(iris[1:4], iris$Species, sum)),
    rowsum(as.matrix(iris[1:4]), iris$Species)
  )
  expect_identical(as.array(mx.nd.group(1:4, c(2, 1, 2, NA))), c("1" = 2L, "2" = 4L))
  expect_identical(dim(mx.nd.group(diag(2), c(NA, NA))), c(0L, 2L))
  expect_refused(mx.nd.group(diag(2), 1:3), "shape", "length 2")
  expect_refused(mx.nd.group(diag(2), 1:2, "mode"), "argument", "fun")
})

test_that("sums into few groups or many are right, and have the same bits each time", {
  on_each_device(function(ctx) {
    for (count in c(1, 8, 512, 513, 65535, 65536)) {
      for (n in c(31, 5000, if (count < 1000) 1700001 else 200001)) {
        bin <- sample(c(NA, -1:(count + 1)), n, TRUE)
        expect_identical(tabulate(as.mx.ndarray(bin, ctx), count), tabulate(bin, count))
      }
      group <- sample(count, 200001, TRUE)
      v <- stats::rnorm(200001)
      sums <- replicate(2, rowsum(as.mx.ndarray(v, ctx), as.mx.ndarray(group, ctx)), FALSE)
      expect_equal(sums[[1]], rowsum(v, group), tolerance = 1e-12)
      expect_identical(sums[[2]], sums[[1]])
      # The gradient of a gather adds float32 values as they are.
      rows <- as.mx.ndarray(group, ctx)
      slope <- mx.grad(function(x) sum(x[rows]))(as.mx.ndarray(numeric(count), ctx, "float32"))
      expect_identical(as.integer(slope), tabulate(group, count))
    }
  })
})

test_that("groups of int64 keep every digit", {
  skip_if_not_installed("bit64")
  long <- bit64::as.integer64(2)^c(60, 0, 61, 60, 0) + c(1L, NA, 3L, 7L, -9L)
  for (ctx in test_contexts()) {
    by_group <- function(...) {
      result <- mx.nd.group(as.mx.ndarray(long, ctx), c(1, 2, 1, 1, 2), ...)
      unname(as.character(bit64::as.integer64(result)))
    }
    expect_identical(by_group("sum"), as.character(c(sum(long[c(1, 3, 4)]), NA)))
    expect_identical(by_group("min", na.rm = TRUE), as.character(long[c(1, 5)]))
  }
})

# int64 is sorted on every device, as all types are on a GPU.
test_that("quantiles are the same by sorting as by selection", {
  on_each_device(function(ctx) {
    a <- random_array(c(200, 3), "integer")
    group <- sample(c(1:5, NA), 200, TRUE)
    results <- lapply(c("int32", "int64"), function(dtype) {
      x <- as.mx.ndarray(a, ctx, dtype)
      by_group <- mx.nd.group(x, group, "quantile", na.rm = TRUE)
      lapply(list(by_group, mx.nd.quantile(x, along = 2), quantile(x, na.rm = TRUE)), plain)
    })
    expect_same(results[[2]][[1]], results[[1]][[1]])
    expect_equal(results[[2]][-1], results[[1]][-1])
  })
})

test_that("long groups of very different sizes have base R's quantiles", {
  on_each_device(function(ctx) {
    group <- sample(c(1:3, rep(4, 3000), rep(5, 40000)))
    # Neighbours differ only in their last byte, and the first group has no value.
    a <- cbind(tied(43003), -1 - sample(300, 43003, TRUE) * 2^-52)
    a[group == 1, ] <- NA
    probs <- c(0, 1, 3, 8, 11, 14, 15, 16) / 16
    got <- mx.nd.group(as.mx.ndarray(a, ctx), group, "median", along = 1, na.rm = TRUE)
    want <- apply(a, 2, tapply, group, stats::median, na.rm = TRUE)
    expect_identical(blurred(c(plain(got))), blurred(c(want)))
    expect_identical(
      plain(apply(as.mx.ndarray(a, ctx), 2, quantile, probs, na.rm = TRUE, type = 1)),
      apply(a, 2, quantile, probs, na.rm = TRUE, type = 1)
    )
  })
})

test_that("rolling summaries match those of each window", {
  on_each_device(function(ctx) {
    for (width in c(1, 3, 12, 40, 41)) {
      a <- random_array(c(2, 40, 3), pick(c("double", "integer")), 0.03)
      a[1, 11:30, 2] <- NA
      for (name in setdiff(summary_names, "quantile")) {
        for (na.rm in c(FALSE, TRUE)) {
          window <- function(i, v) {
            summary <- summary_by_hand(v[max(i - width + 1, 1):i], name, na.rm)
            if (i < width) summary[NA] else summary
          }
          want <- aperm(apply(a, c(1, 3), function(v) sapply(1:40, window, v)), c(2, 1, 3))
          got <- mx.nd.rolling(scrambled(a, ctx), width, name, 2, na.rm)
          expect_same(got, want, 1e-12, paste(name, width, na.rm))
        }
      }
    }
  })
})

test_that("rolling summaries do not drift, keep labels, and can be aligned", {
  for (ctx in test_contexts()) {
    v <- c(1e18, Inf, rep(1e9 + c(0.25, 0.5, 0.75), 2e4))
    x <- as.mx.ndarray(v, ctx)
    expect_identical(unique(as.vector(mx.nd.rolling(x, 30, "mean")[-(1:31)])), 1e9 + 0.5)
    expect_equal(range(mx.nd.rolling(x, 30, sd)[-(1:31)]), rep(sd(v[3:32]), 2), tolerance = 1e-13)
    medians <- as.vector(mx.nd.rolling(x, 101, "median", align = "center"))
    expect_equal(medians[51:59952], stats::runmed(v, 101)[51:59952], tolerance = 1e-15)
    cube <- array(1:12 / 2, c(2, 6), list(site = c("a", "b"), day = 1:6))
    got <- mx.nd.rolling(mx.nd.array(cube, ctx), 2, "quantile", "day", probs = 0:1, align = "left")
    expect_identical(dimnames(got), c(list(c("0%", "100%")), dimnames(cube)))
    expect_identical(mx.nd.dtype(got), "float32")
    expect_identical(as.vector(got[2, "b", ]), c(2, 3, 4, 5, 6, NA))
  }
  expect_refused(mx.nd.rolling(1:3, 0), "argument", "width")
  expect_refused(mx.nd.rolling(1:3, 2, align = "up"), "argument", "align")
  expect_identical(dim(mx.nd.rolling(matrix(0, 0, 3), 2)), c(0L, 3L))
})

test_that("sums and means take weights, and every reduction keeps dims if asked", {
  on_each_device(function(ctx) {
    a <- array(stats::rnorm(60), 3:5, list(lon = NULL, lat = letters[1:4], time = NULL))
    a[2, 2, 2] <- NA
    x <- as.mx.ndarray(a, ctx)
    w <- c(1, 2, 0, 3)
    area <- matrix(w, 3, 4, byrow = TRUE)
    want <- apply(a, 3, weighted.mean, area, na.rm = TRUE)
    by_name <- array(t(area), 4:3, list(lat = NULL, lon = NULL))
    for (weights in list(w, area, c(area), array(w, c(1, 4, 1)), by_name, as.mx.ndarray(w, ctx))) {
      got <- mx.nd.mean(x, along = c("lon", "lat"), na.rm = TRUE, weights = weights)
      expect_equal(as.vector(got), want)
    }
    sums <- apply(a, c(1, 3), function(v) sum(v * w))
    expect_same(mx.nd.sum(x, along = 2, weights = w), sums, 1e-12)
    expect_refused(mx.nd.mean(x, along = 1, weights = w), "shape", "weights")
    expect_refused(mx.nd.sum(x, weights = array(1:3, 3, list(depth = NULL))), "shape", "depth")
    reductions <- list(mx.nd.var, mx.nd.sd, mx.nd.median, mx.nd.which.max, mx.nd.which.min)
    for (reduction in reductions) {
      kept <- reduction(x, along = "time", keepdims = TRUE, na.rm = FALSE)
      expect_identical(list(dim(kept), dimnames(kept)), list(c(3L, 4L, 1L), dimnames(a)))
      expect_identical(which(is.na(as.vector(kept))), 5L)
    }
    expect_identical(dim(mx.nd.quantile(x, 0:1, along = 2, keepdims = TRUE)), c(2L, 3L, 1L, 5L))
  })
})
