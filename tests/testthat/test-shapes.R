test_that("matrices are made, reshaped and picked from as in base R", {
  on_each_device(function(ctx) {
    values <- list(
      v = c(a = 1.5, b = NA, c = 3, d = -Inf, e = 0, f = 6),
      i = c(1:11, NA),
      l = c(TRUE, NA, FALSE),
      m = labelled_matrix(3, 4),
      s = matrix(1:9, 3, dimnames = list(letters[1:3], letters[1:3])),
      one = 2.5
    )
    native <- alist(
      matrix(v), matrix(v, 2), matrix(i, ncol = 4), matrix(i, 3, 4, byrow = TRUE), matrix(l, 3, 5),
      matrix(v, 4, 6, byrow = TRUE), matrix(v, 4, 3), matrix(one, 2, 3), matrix(m, 6),
      matrix(t(m), 2), matrix(v, 2, dimnames = list(c("x", "y"), NULL)), array(v), array(i, 2:4),
      array(m, c(2, 2)), array(l, c(2, 2, 2)), array(v, c(1, 6), list("x", letters[1:6])),
      rep_len(v, 8), rep_len(m, 5), rep_len(i, 0), row(m), col(m), row(s) + col(s), upper.tri(m),
      upper.tri(m, TRUE), lower.tri(m), lower.tri(t(m), diag = TRUE), m[upper.tri(m)], diag(m),
      diag(s), diag(s, names = FALSE), diag(v), diag(l), diag(i, 3, 5), diag(v, 8, 2), diag(one, 3),
      diag(v, names = FALSE), diag(l, ncol = 2), `diag<-`(m, 0), `diag<-`(s, l), `diag<-`(s, one),
      `diag<-`(diag(3), l), replace(v, 2:3, 0), replace(m, m > 0, NA), replace(1:3, 2, one),
      replace(i, is.na(i), 0L), embed(v), embed(i, 4), embed(v, 6), embed(m, 2), embed(s, 3),
      kronecker(m, s), kronecker(s, s), kronecker(diag(2), m), kronecker(l, s),
      kronecker(s, s, "+"), sapply(1:3, function(k) v * k), sapply(c("a", "b"), function(k) s),
      sapply(list(i, m), `-`), m[c(TRUE, FALSE, TRUE), ], s[, c(FALSE, TRUE, FALSE)],
      `[<-`(i, 1:12 %% 5 < 2, value = 5:1), sweep(array(i, c(2, 3, 2)), c(1, 3), s[1:2, 1:2])
    )
    expect_base_answers(native, values, ctx, arrays = TRUE)
    others <- alist(outer(v, l, "-"), outer(l, v), rev(v), rev(m), cummax(m), cumsum(unname(v)))
    expect_base_answers(others, values, ctx, arrays = TRUE)
    products <- alist(m %*% t(m), crossprod(s, m), tcrossprod(unname(m), m), 1:3 %*% m, m %*% 1:4)
    expect_base_answers(products, values, ctx, native = getRversion() >= "4.4.0")
    odd <- alist(
      matrix(v, 4), matrix(i, 5, 5), matrix(v, -1), matrix(v, 2, 2), matrix(v[0], 2, 2),
      matrix(v, 2, dimnames = list(1:3, NULL)), matrix(v, "a"), matrix(v, 0, 0),
      array(v, -1), array(v, integer()), array(v[0], 2), array(v, c(x = 2, y = 3)), rep_len(v, -1),
      rep_len(v[0], 2), row(v), row(m, as.factor = TRUE), upper.tri(v), upper.tri(m[0, ]),
      diag(one), diag(m, 2), diag(v[0]), diag(m[0, ]), diag(array(i, c(2, 2, 3))),
      `diag<-`(m, 1:2), `diag<-`(v, 1), replace(letters, 2, one), embed(v, 7), embed(v, 0),
      kronecker(v, l), kronecker(m, s, make.dimnames = TRUE), kronecker(m, s, pmax)
    )
    expect_base_answers(odd, values, ctx, native = FALSE)
  })
})
