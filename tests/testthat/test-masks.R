test_that("the masks leave calls on plain values as they are, whatever else is loaded", {
  code <- quote({
    for (package in c("Matrix", "float")) {
      suppressMessages(requireNamespace(package, quietly = TRUE))
    }
    m <- matrix(sin(1:12), 4)
    ranks <- c(2, 1, 2, NA)
    calls <- alist(
      matrix(1:6, ncol = 2), matrix(nrow = 2), diag(2), diag(nrow = 3), diag(2, 3), array(),
      norm(m), dist(m), ecdf(ranks)(2), attr(ecdf(ranks), "call"), table(ranks, useNA = "always"),
      order(ranks, na.last = NA), dgamma(1, 2, scale = 3), dgamma(1, 2, 3, 4), dnorm(1, sd = -1),
      dnbinom(1, 2, mu = 3), tapply(1:4, ranks, "sum"), qr.qty(qr(m), 1:4), qr.qy(qr(m), 1:4),
      svd(m, 0), eigen(crossprod(m)), solve(m), solve(m[1:3, ]), backsolve(m[1:3, ], 1:3),
      backsolve(2, 4), matrix(1:3, 2), cor(m, method = "k"), filter(1:5, 1:2), tabulate(ranks),
      replace(ranks, 1, 0), sapply(c("a", "b"), rep, 2), sapply(list(), sum),
      sapply(1:2, diag, 2, simplify = "array"),
      sapply(1:2, function(k) length(parent.frame(3)$ranks)), sapply(1:2, factor), sapply(1, "none")
    )
    describe <- function(cnd) list(conditionMessage(cnd), conditionCall(cnd))
    lapply(calls, function(call) tryCatch(eval(call), condition = describe))
  })
  expect_identical(in_new_process(code), in_new_process(code, attach = NULL))
})

test_that("attaching mxnd says nothing, and every mask has base R's arguments", {
  attaching <- quote(capture.output(library(mxnd), type = "message"))
  expect_identical(in_new_process(attaching, attach = NULL), character())
  expect_identical(setdiff(names(mask_arguments), ls("package:mxnd")), character())
  for (name in setdiff(names(mask_arguments), "table")) {
    theirs <- names(formals(get(name, asNamespace("stats"))))
    ours <- names(formals(get(name)))
    # A few S4 generics have `...` in place of their later arguments.
    expect_true(identical(ours, theirs) || "..." %in% ours, info = name)
  }
})

test_that("filter() and dplyr's share a search path, and matrices of Matrix keep their methods", {
  skip_if_not_installed("dplyr")
  skip_if_not_installed("Matrix")
  code <- quote({
    limit <- 33
    x <- as.mx.ndarray(diag(2) + 1)
    notes <- capture.output(type = "message", {
      own <- list(solve(x), solve(x, x), norm(x), diag(x), solve(Matrix::Matrix(diag(2) + 1), x))
    })
    list(nrow(filter(mtcars, mpg > limit)), vapply(own, is.mx.ndarray, NA), notes)
  })
  for (order in list(c("dplyr", "Matrix", "mxnd"), c("mxnd", "dplyr", "Matrix"))) {
    want <- list(1L, c(TRUE, TRUE, FALSE, TRUE, FALSE), character())
    expect_identical(in_new_process(code, attach = order), want)
  }
})
