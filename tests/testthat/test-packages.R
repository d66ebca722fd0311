numbers <- list(
  v = c(1, 2, 3),
  i = 3:1,
  l = c(TRUE, FALSE, TRUE),
  m = matrix(c(4, 1, 0, 1, 3, 0, 0, 0, 2), 3)
)

test_that("packages that dispatch on the implicit class see a matrix", {
  expect_plain_answers(
    alist(fsum(m), fmean(m, c(1, 1, 2)), fscale(m), flag(v)),
    numbers,
    "collapse"
  )
  expect_plain_answers(
    alist(rescale(v), rescale(l), rescale_mid(l), rescale_max(v), squish(v)),
    numbers,
    "scales"
  )
  skip_if_not_installed("lattice")
  expect_s3_class(lattice::wireframe(as.mx.ndarray(numbers$m)), "trellis")
  skip_if_not_installed("xgboost")
  fit <- xgboost::xgboost(
    as.mx.ndarray(as.matrix(mtcars[-1])),
    mtcars$mpg,
    nrounds = 1,
    nthreads = 1
  )
  expect_s3_class(fit, "xgb.Booster")
})

test_that("vctrs and tibble take NDArrays for their values", {
  calls <- alist(
    vec_c(v, 2, NA), vec_c(i, l, v), vec_c(TRUE, i), vec_c(m, m), vec_slice(m, 2),
    vec_slice(1:3, l), vec_slice(4:6, i), vec_slice(4:6, v^0), vec_assign(l, i[1], v[1]),
    tibble::tibble(a = 4:6)[i, ], vec_cast(v, integer()), vec_cast(1:2, v), vec_assign(v, 1, 9L),
    vec_size(m), vec_unique(v), vec_order(i), vec_match(v, i), vec_equal(v, i), vec_ptype(m),
    vec_recycle(v[1], 2), vec_rbind(data_frame(a = v), data_frame(a = 1L)),
    tibble::tibble(a = 4:6)[l, ]
  )
  expect_plain_answers(calls, numbers, c("vctrs", "tibble"))
  expect_identical(vctrs::vec_c(mx.nd.array(1:2), 3), c(1, 2, 3))
  expect_error(vctrs::vec_c(as.mx.ndarray(1), "a"), class = "vctrs_error_ptype2")
})

test_that("Matrix takes NDArrays for their values", {
  calls <- alist(
    Diagonal(x = v), Matrix(m), sparseMatrix(i, v, x = v), bdiag(m, m), tril(m), expm(m), lu(m),
    isDiagonal(m), forceSymmetric(m), methods::as(m, "CsparseMatrix"), methods::as(m, "dgCMatrix"),
    methods::as(m, "generalMatrix"), methods::as(m > 1, "nMatrix"), methods::as(v, "sparseVector"),
    s %*% v, m %*% s, crossprod(s, m), s * v, v + s, m & s, kronecker(s, m), cbind(s, v),
    solve(s, v), solve(s, m), solve(m, s), solve(Cholesky(s), v), qr.coef(qr(s), v), s[i, ], s[, l],
    s[i, v], s[m > 1], `[<-`(s, 1, , value = v), `[<-`(s, i, 1, value = 5), all.equal(s, m)
  )
  sparse <- quote(Matrix(diag(3) + 1, sparse = TRUE))
  expect_plain_answers(
    lapply(calls, function(call) do.call(substitute, list(call, list(s = sparse)))),
    numbers,
    "Matrix"
  )
})

test_that("methods are registered whether a package loads before mxnd or after it", {
  for (package in c("Matrix", "jsonlite", "vctrs")) {
    skip_if_not_installed(package)
  }
  code <- quote({
    x <- as.mx.ndarray(c(TRUE, FALSE))
    list(
      unclass(jsonlite::toJSON(x)),
      vctrs::vec_c(x, 2L),
      Matrix::diag(Matrix::Diagonal(x = x + 1))
    )
  })
  for (attach in list("mxnd", c("Matrix", "jsonlite", "vctrs", "mxnd"))) {
    expect_identical(
      in_new_process(code, attach = attach),
      list("[true,false]", c(1L, 0L, 2L), c(2, 1))
    )
  }
})

test_that("jsonlite writes the values", {
  calls <- alist(toJSON(list(v, i, l, m, m > 1)), toJSON(v[1], auto_unbox = TRUE))
  expect_plain_answers(calls, numbers, "jsonlite")
  expect_identical(unclass(jsonlite::toJSON(mx.nd.array(287.3), digits = NA)), "[287.3]")
})

test_that("Arrow's tables and Parquet files get columns of numbers", {
  skip_if_not_installed("arrow")
  file <- withr::local_tempfile(fileext = ".parquet")
  for (ctx in test_contexts()) {
    columns <- lapply(numbers[1:3], as.mx.ndarray, ctx)
    columns$long <- as.mx.ndarray(1:3, ctx, "int64") + 2^53
    table <- do.call(arrow::arrow_table, columns)
    types <- vapply(table$schema$fields, function(field) field$type$ToString(), "")
    expect_identical(types, c("double", "int32", "bool", "int64"))
    arrow::write_parquet(tibble::as_tibble(columns), file)
    back <- arrow::read_parquet(file, as_data_frame = FALSE)
    expect_true(back$Equals(table))
    expect_identical(lapply(as.data.frame(back)[1:3], as.vector), numbers[1:3])
    expect_identical(back$long$cast(arrow::utf8())$as_vector()[[1]], "9007199254740993")
  }
})

# The columns of mtcars, as NDArrays of several kinds or as the same values in plain vectors.
car_columns <- function(ctx = NULL) {
  columns <- list(
    cyl = as.integer(mtcars$cyl),
    mpg = mtcars$mpg,
    hp = mtcars$hp,
    am = mtcars$am == 1
  )
  if (is.null(ctx)) {
    return(columns)
  }
  arrays <- lapply(columns, as.mx.ndarray, ctx)
  arrays$hp <- as.mx.ndarray(columns$hp, ctx, "float32") + 0
  arrays
}

test_that("a dplyr and ggplot2 pipeline gives the plain answer on NDArray columns", {
  for (package in c("dplyr", "tidyr", "ggplot2")) {
    skip_if_not_installed(package)
  }
  withr::local_pdf(NULL)
  pipeline <- quote({
    cars <- tibble::as_tibble(columns)
    table <- cars |>
      filter(mpg > 12) |>
      mutate(ratio = hp / mpg, kind = if_else(am, "manual", "automatic"), before = lag(mpg)) |>
      mutate(capped = case_when(hp > 200 ~ 200, .default = hp)) |>
      left_join(summarise(cars, usual = mean(mpg), .by = cyl), by = "cyl") |>
      bind_rows(tibble(cyl = 2L, mpg = 50, hp = 20, am = TRUE)) |>
      arrange(desc(hp), mpg) |>
      group_by(cyl) |>
      mutate(place = min_rank(mpg), centred = mpg - mean(mpg)) |>
      ungroup() |>
      tidyr::pivot_longer(c(ratio, centred))
    plot <- ggplot2::ggplot(cars, ggplot2::aes(hp, mpg, colour = factor(cyl))) +
      ggplot2::geom_point(ggplot2::aes(size = hp / mpg)) +
      ggplot2::geom_line(stat = "smooth", method = "lm", formula = y ~ x, se = FALSE) +
      ggplot2::facet_wrap(~am) +
      ggplot2::scale_x_log10()
    print(plot)
    bars <- ggplot2::ggplot(cars, ggplot2::aes(mpg, fill = am)) + ggplot2::geom_histogram(bins = 5)
    list(table, ggplot2::layer_data(plot), ggplot2::layer_data(bars), utils::capture.output(cars))
  })
  run <- function(ctx) eval(pipeline, list(columns = car_columns(ctx)), asNamespace("dplyr"))
  want <- run(NULL)
  for (ctx in test_contexts()) {
    expect_equal(run(ctx), want, tolerance = 1e-6)
  }
})

test_that("a data.table pipeline gives the plain answer on NDArray columns", {
  skip_if_not_installed("data.table")
  pipeline <- quote({
    cars <- setDT(columns)
    cars[, ratio := hp / mpg]
    cars[mpg > 30, mpg := 30]
    cars[, centred := mpg - mean(mpg), by = cyl]
    cars[, before := shift(hp)]
    cars[, kind := fifelse(am, 1, 0)]
    setkey(cars, cyl, hp, mpg)
    usual <- cars[, list(usual = mean(mpg), most = max(hp), count = .N), keyby = cyl]
    both <- rbindlist(list(cars[usual, on = "cyl"], cars[usual, on = "cyl"]))
    wide <- dcast(cars, cyl ~ am, mean, value.var = "hp")
    lapply(list(both[order(-ratio, mpg)], wide), function(table) lapply(table, as.vector))
  })
  run <- function(columns) eval(pipeline, list(columns = columns), asNamespace("data.table"))
  want <- run(lapply(car_columns(), fresh_copy))
  for (ctx in test_contexts()) {
    expect_equal(run(car_columns(ctx)), want, tolerance = 1e-6)
  }
})
