skip_if_not_installed("xgboost", "3.0")
skip_if_not_installed("Matrix")

cars <- as.matrix(mtcars[c("wt", "hp", "qsec")])
fit <- function(x, ...) mx.xgb.train(list(nthread = 1), x, mtcars$mpg, 3, ...)

test_that("named columns are matched to the model's features", {
  model <- fit(cars)
  want <- stats::predict(model, cars)
  turned <- cars[, c(2, 3, 1)]
  on_each_route(test_contexts(), function(ctx) {
    kinds <- list(turned, as.data.frame(turned), mx.nd.to.sparse(turned, "csr"))
    for (x in c(kinds, list(mx.nd.array(turned, ctx)))) {
      expect_equal(as.vector(mx.xgb.predict(model, x)), unname(want), tolerance = 1e-6)
    }
    expect_same(
      mx.xgb.predict(model, mx.nd.array(turned, ctx), "contribution"),
      stats::predict(model, cars, predcontrib = TRUE),
      1e-5
    )
    expect_same(expect_silent(mx.xgb.predict(model, unname(cars))), unname(want))
    data <- mx.xgb.DMatrix(mx.nd.array(turned, ctx))
    expect_refused(mx.xgb.predict(model, data), "shape", "\"hp\" as column 1.*\"wt\"")
  })
  for (names in list(c("wt", "hp", "time"), c("wt", "hp", "hp"), c("wt", "hp", NA))) {
    x <- `colnames<-`(cars, names)
    expect_refused(mx.xgb.predict(model, x), "shape", "no column \"qsec\"")
  }
})

test_that("names match in any encoding, and follow a model that is renamed", {
  x <- `colnames<-`(cars, c("gr\u00f6\u00dfe", "b", "c"))
  model <- fit(x)
  want <- stats::predict(model, cars)
  colnames(x) <- iconv(colnames(x), "UTF-8", "latin1")
  expect_same(mx.xgb.predict(model, x[, 3:1]), want)
  xgboost::setinfo(model, "feature_name", colnames(cars))
  expect_same(mx.xgb.predict(model, cars[, 3:1]), want)
})

test_that("a model without names takes named columns by position only with a warning", {
  model <- fit(unname(cars))
  want <- stats::predict(model, cars)
  expect_warning(got <- mx.xgb.predict(model, cars), "by position", class = "mxnd_warning")
  expect_same(got, want)
  numbered <- `colnames<-`(cars, c("f0", "f1", "f2"))
  expect_same(expect_silent(mx.xgb.predict(model, numbered[, 3:1])), want)
})

test_that("training refuses other columns in evaluation data, bins and an earlier model", {
  model <- fit(cars)
  on_each_route(test_contexts(), function(ctx) {
    x <- mx.nd.array(cars, ctx)
    evals <- list(held = mx.xgb.DMatrix(x[, 3:1], mtcars$mpg))
    expect_refused(fit(x, evals = evals), "shape", "`evals` has \"qsec\" as column 1")
    expect_refused(fit(x[, 3:1], xgb_model = model), "shape", "`xgb_model` has \"wt\"")
    bins <- mx.xgb.DMatrix(x, quantile = TRUE)
    expect_refused(mx.xgb.DMatrix(x[, 3:1], quantile = TRUE, ref = bins), "shape", "`ref`")
  })
})

test_that("`missing` is compared in the array's own type", {
  # Each has a type, `missing`, what is stored in a gap, and a value that is present.
  cases <- list(
    list("float16", -9999, -9999, -9984),
    list("bfloat16", -999, -999, -992),
    list("float32", 1e20, 1e20, 9e19),
    list("float64", 0, 0, 1e-60),
    list("float64", -9999, -9999, -9999.0001),
    list("float64", 1e300, 1e300, 1e30),
    list("int32", 2^31 - 1, 2^31 - 1, 2^31 - 2),
    list("int32", 1 + 1e-9, NA, 1),
    list("int64", 2^40, 2^40, 2^40 + 1),
    list("uint32", 2^32 - 1, 2^32 - 1, 2^32 - 2),
    list("uint8", 255, 255, 254),
    list("bool", 0, 0, 1)
  )
  label <- rep(c(0, 10), 10)
  params <- list(nthread = 1, eta = 1, lambda = 0)
  on_each_route(test_contexts(), function(ctx) {
    for (case in cases) {
      missing <- case[[2]]
      x <- mx.nd.array(cbind(rep(c(case[[3]], case[[4]]), 10)), ctx, case[[1]])
      # The labels can only be learnt, or predicted, by telling the gaps from the other values.
      for (quantile in c(FALSE, TRUE)) {
        model <- mx.xgb.train(params, x, label, 1, missing = missing, quantile = quantile)
        expect_same(mx.xgb.predict(model, x, missing = missing), label, 1e-6, toString(case))
      }
      expect_same(mx.xgb.predict(model, cbind(NA_real_)), 0, 1e-6, toString(case))
      shares <- mx.xgb.predict(model, x, "contribution", missing = missing)
      expect_equal(rowSums(as.array(shares)), label, tolerance = 1e-6)
    }
  })
  x <- mx.nd.array(cbind(c(1, -9999)), mx.cpu(), "float16")
  expect_equal(xgboost::xgb.get.DMatrix.num.non.missing(mx.xgb.DMatrix(x, missing = -9999)), 1)
})

test_that("a feature map is read as write.table() and its kin write it", {
  file <- withr::local_tempfile()
  read <- function() {
    data <- mx.xgb.DMatrix(cars, feature_map = file)
    list(colnames(data), xgboost::getinfo(data, "feature_type"))
  }
  names <- c("age", "dose \"mg\", daily", "1; 2")
  map <- data.frame(id = 0:2, name = names, type = c("q", "i", "q"))
  rownames(map) <- c("first one", "0", "last")
  ways <- expand.grid(
    sep = c(" ", "\t", ",", ";"),
    row.names = c(FALSE, TRUE),
    col.names = c(FALSE, TRUE),
    qmethod = c("escape", "double"),
    stringsAsFactors = FALSE
  )
  simple <- data.frame(0:2, c("age", "dose", "site"), "q")
  for (way in split(ways, seq_len(nrow(ways)))) {
    do.call(utils::write.table, c(list(map, file), way))
    expect_identical(read(), list(map$name, map$type), info = toString(way))
    for (table in list(simple, as.matrix(simple))) {
      for (quote in c(FALSE, TRUE)) {
        do.call(utils::write.table, c(list(table, file, quote = quote), way))
        expect_identical(read(), list(simple[[2]], simple[[3]]), info = toString(way))
      }
    }
  }
  utils::write.csv(map, file)
  expect_identical(read(), list(map$name, map$type))
  wide <- data.frame(as.double(0:1e5), paste0("v", 0:1e5), "q")
  utils::write.table(wide, file)
  expect_identical(read_feature_map(file, NULL)$feature_name, wide[[2]])
})

test_that("a wrong line of a feature map is named, and never taken for a header", {
  file <- withr::local_tempfile()
  refuse <- function(lines, pattern) {
    writeLines(lines, file)
    expect_refused(mx.xgb.DMatrix(cars, feature_map = file), "format", pattern)
  }
  refuse(c("0 a z", "1 b q", "2 c q"), "Line 1 must have the number 0")
  refuse(c("1 a q", "2 b q", "3 c q"), "Line 1 must have the number 0")
  refuse(c("id,name,type", "0,a,q", "1,b,c,q", "2,c,q"), "Line 3 must have the number 1")
  refuse(c('0 "a" "q"', '1 "b "q"', '2 "c" "q"'), "Line 2")
})

test_that("xgboost's own functions take a 1-d array as one column", {
  dist <- datasets::cars$dist
  speed <- as.matrix(datasets::cars[1])
  fields <- c("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")
  for (ctx in test_contexts()) {
    made <- list(
      quote(mx.nd.array(dist, ctx)),
      quote(mx.nd.array(dist, ctx, "int32") * 1L),
      quote(mx.nd.sum(mx.nd.array(rbind(dist), ctx), along = 1)),
      quote(as.mx.ndarray(array(dist), ctx)),
      quote(`dim<-`(as.mx.ndarray(dist, ctx), 50)),
      quote(abs(mx.nd.array(c(dist, 0), ctx)[1:50])),
      quote(unserialize(serialize(mx.nd.array(dist, ctx), NULL))),
      quote(`attr<-`(as.mx.ndarray(dist, ctx), "dim", 50L)),
      quote(replace(mx.nd.array(dist, ctx), 1, dist[[1]]))
    )
    for (make in made) {
      # Fill R's heap with dead pairs of integers. A new `dim` of length 1 reuses one's memory, so
      # reading past its end would find a 0.
      litter <- lapply(1:2e4, function(k) c(k, 0L))
      rm(litter)
      gc()
      x <- eval(make)
      for (field in fields) {
        data <- do.call(xgboost::xgb.DMatrix, stats::setNames(list(speed, x), c("data", field)))
        expect_identical(xgboost::getinfo(data, field), dist, info = deparse1(make))
        xgboost::setinfo(data, field, x + 1)
        expect_identical(xgboost::getinfo(data, field), dist + 1, info = deparse1(make))
      }
    }
    data <- xgboost::xgb.DMatrix(speed, group = mx.nd.array(c(20, 30), ctx, "int32"))
    expect_equal(xgboost::getinfo(data, "group"), c(0, 20, 50))
  }
})
