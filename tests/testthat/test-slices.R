test_that("apply() runs known functions and arithmetic closures once over all slices", {
  on_each_device(function(ctx) {
    cube <- array(stats::rexp(120), 4:6, list(a = letters[1:4], b = NULL, c = LETTERS[1:6]))
    values <- list(m = labelled_matrix(7, 5), i = random_array(c(6, 8), "integer"), cube = cube)
    w <- 1:7 / 7
    settings <- list(group = c(1, 2, 1, 2, 2), power = 3)
    funs <- alist(
      range, quantile, sort, rank, rev, cumsum, cummax, IQR, mad, diff,
      function(v) v, function(v) sd(v) / mean(v), function(v) (v - min(v)) / diff(range(v)),
      function(v) c(low = min(v), 1, mid = v[2:3], quantile(v, 0.3)), function(v) v[[2]] - v[-1],
      function(v) sum(seq_along(v) * sort(v)) / length(v), function(v) pmax(v, median(v), 0.5),
      function(v) mean(ifelse(v > mean(v), v^settings$power, 0)), function(v) which.max(abs(v)),
      function(v) stats::sd(v[c(TRUE, FALSE)]), function(v) sum(pnorm(v, log.p = TRUE)),
      function(v, k = 2) {
        top <- max(v)
        v <- exp(k * (v - top))
        return(if (k > 1) v / sum(v) else v) # nolint: return_linter.
      }
    )
    places <- alist(m ~ 1, m ~ 2, cube ~ c(3, 1), cube ~ c("b", "c"))
    for (place in places) {
      calls <- lapply(funs, function(fun) bquote(apply(.(place[[2]]), .(place[[3]]), .(fun))))
      # The names of sorted values differ between slices, which only base R can tell.
      is_sort <- vapply(funs, identical, NA, quote(sort))
      expect_base_answers(calls[!is_sort], values, ctx, arrays = TRUE)
      expect_base_answers(calls[is_sort], values, ctx, native = FALSE, arrays = TRUE)
    }
    others <- alist(
      apply(m, 2, weighted.mean, w), apply(i, 1, quantile, c(0.1, 0.5), na.rm = TRUE, type = 6),
      apply(i, 2, range, na.rm = TRUE), apply(i, 2, rank, ties.method = "min"),
      apply(i, 1, mad, na.rm = TRUE), apply(m, 2, function(v, w) sum(v * w), w = w),
      apply(unname(m), 2, sort, decreasing = TRUE),
      apply(m, 1, function(v) mean(v[settings$group == 1]) - mean(v[settings$group == 2])),
      apply(i, 2, function(v) sum(is.na(v))),
      apply(i, 1, function(v) v %/% 2L - max(v, na.rm = TRUE)),
      apply(cube, 3, function(s) s / sum(s)), apply(cube, 1, range), apply(cube, 2, cumsum)
    )
    expect_base_answers(others, values, ctx, arrays = TRUE)
  })
})

test_that("any other closure gets plain slices, one at a time", {
  on_each_device(function(ctx) {
    values <- list(m = labelled_matrix(4, 3), cube = array(1:24 + 0, 2:4))
    values$gap <- matrix(c(1, NA, 3:6), 2)
    mean <- function(x) 42
    day <- as.Date("2020-01-01")
    calls <- alist(
      apply(m, 1, function(v) mean(v)), apply(m, 1, function(v) if (v[1] > 0) 1 else v),
      apply(m, 2, function(v) sum(v[v > 0])), apply(m, 1, function(v) v + stats::runif(1)),
      apply(m, 1, function(v) v * 1:2), apply(m, 1, function(v) 1), apply(m, 1, function(v) v[9]),
      apply(m, 1, function(v) as.numeric(day + v[1])), apply(m, 1, function(v) max(v, 0)),
      apply(m, 1, function(v) ifelse(v[1] > 0, v, 0)), apply(m, 2, function(v) v[0]),
      apply(cube, 3, var), apply(cube, 3, function(s) s[1, ]), apply(cube, 3, function(s) diff(s)),
      apply(cube, 3, function(s) s %*% 1:3), apply(m, 1, function(v) log(v)), apply(gap, 1, sort),
      apply(m, 1, function(v, mean) mean(v), mean = length), apply(m, 1, function(v) c(v, "a")),
      apply(m, 1, function(v) c(which.max(v), 1)), apply(m, 1, function(v) sum(v) * diag(2))
    )
    expect_base_answers(calls, values, ctx, native = FALSE)
    seen <- 0
    apply(as.mx.ndarray(values$m, ctx), 1, function(v) seen <<- seen + 1)
    expect_identical(seen, 4)
    expect_error(apply(as.mx.ndarray(values$gap, ctx), 1, quantile), "missing values")
  })
})
