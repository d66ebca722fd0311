skip_if_not_installed("xgboost", "3.0")

cars <- as.matrix(mtcars[-1])
dart <- list(booster = "dart", rate_drop = 0.5, nthread = 1, seed = 1, verbosity = 0)

test_that("a model trained by another version predicts as it did in training", {
  for (params in list(dart, dart[-1], dart[-2], list(booster = "gblinear", nthread = 1))) {
    with_other_xgboost({
      data <- mx.xgb.DMatrix(cars, mtcars$mpg)
      train <- function(...) {
        mx.xgb.train(params, data, nrounds = 8, evals = list(fit = data), verbose = 0, ...)
      }
      first <- train()
      second <- train(xgb_model = first)
    })
    for (model in list(first, second)) {
      error <- sqrt(mean((stats::predict(model, cars) - mtcars$mpg)^2))
      expect_equal(error, attr(model, "evaluation_log")$fit_rmse[[8]], tolerance = 1e-5)
    }
  }
})

test_that("another version takes parameters that depend on each other, in any order", {
  x <- as.matrix(iris[1:4])
  y <- as.integer(iris$Species) - 1
  params <- list(objective = "multi:softprob", num_class = 3, max_depth = 2, nthread = 1)
  for (own in list(params, rev(params))) {
    model <- with_other_xgboost(mx.xgb.train(own, x, y, 5))
    expect_gt(mean(max.col(stats::predict(model, x), "first") - 1 == y), 0.9)
  }
})

test_that("another version predicts the same from the package's dart model", {
  model <- mx.xgb.train(dart, cars, mtcars$mpg, 8)
  expect_same(with_other_xgboost(mx.xgb.predict(model, cars)), stats::predict(model, cars), 1e-6)
})

test_that("weights inside a model are moved to where every version reads them", {
  model <- mx.xgb.train(dart, cars, mtcars$mpg, 8)
  # The form that XGBoost writes from version 3.3.
  later <- sub(
    '\\{"gbtree":\\{"model":(.*)\\},"name":"gbtree"\\},"name":"dart",("weight_drop":[^]]*\\])\\}',
    '{"model":\\1,\\2},"name":"gbtree"}',
    rawToChar(xgboost::xgb.save.raw(model, "json"))
  )
  expect_false(grepl("\"dart\"", later))
  later <- charToRaw(later)
  back <- xgboost::xgb.load.raw(portable_model(function(format) later))
  expect_identical(stats::predict(back, cars), stats::predict(model, cars))

  skip_if(utils::packageVersion("xgboost") >= "3.3", "this xgboost reads both forms")
  for (start in list(later, local_bytes(later))) {
    expect_refused(mx.xgb.train(dart, cars, mtcars$mpg, 1, xgb_model = start), "xgboost", "dart")
  }
})

test_that("a model that predicts differently on the other side is refused", {
  model <- mx.xgb.train(dart, cars, mtcars$mpg, 8)
  text <- rawToChar(xgboost::xgb.save.raw(model, "json"))
  unweighted <- sub('("weight_drop":)[^]]*', "\\1[1E0,1E0,1E0,1E0,1E0,1E0,1E0,1E0", text)
  route <- xgb_route(cars)
  expect_null(check_crossing(model, charToRaw(text), route, NULL))
  expect_refused(check_crossing(model, charToRaw(unweighted), route, NULL), "xgboost", "differ")
})
