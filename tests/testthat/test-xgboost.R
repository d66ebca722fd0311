skip_if_not_installed("xgboost", "3.0")
skip_if_not_installed("Matrix")

routes <- c("package", "public", "apart")
mushrooms <- get(utils::data("agaricus.test", package = "xgboost", envir = environment()))
air <- as.matrix(airquality[, -4])
problems <- list(
  agaricus = list(
    x = as.matrix(mushrooms$data)[1:300, 20:60],
    y = mushrooms$label[1:300],
    missing = 0,
    params = list(objective = "binary:logistic")
  ),
  iris = list(
    x = as.matrix(iris[1:4], rownames.force = TRUE),
    y = as.integer(iris$Species) - 1,
    missing = NA,
    params = list(objective = "multi:softprob", num_class = 3, num_parallel_tree = 2)
  ),
  airquality = list(x = unname(air), y = airquality$Temp, missing = NA, params = list())
)
common <- list(nthread = 1, seed = 1, verbosity = 0)

their_model <- function(params, x, y, ..., missing = NA, nrounds = 4) {
  data <- xgboost::xgb.DMatrix(x, y, missing = missing, nthread = 1)
  xgboost::xgb.train(c(params, common), data, nrounds, ...)
}

expect_same_model <- function(got, want) {
  testthat::expect_s3_class(got, "xgb.Booster")
  dump <- function(model) xgboost::xgb.dump(model, with_stats = TRUE)
  testthat::expect_identical(dump(got), dump(want))
  testthat::expect_identical(stats::variable.names(got), stats::variable.names(want))
}

their_prediction <- function(model, x, type, approximate = FALSE, ...) {
  flag <- c(
    margin = "outputmargin",
    contribution = "predcontrib",
    interaction = "predinteraction",
    leaf = "predleaf"
  )[type]
  if (nrow(x) == 0) {
    x <- empty_dmatrix(x)
  }
  args <- if (!is.na(flag)) stats::setNames(list(TRUE), flag)
  do.call(stats::predict, c(list(model, x, approxcontrib = approximate, ...), args))
}

# XGBoost itself refuses the last two for a linear model.
types_of <- function(booster) {
  c("value", "margin", "contribution", if (booster != "gblinear") c("interaction", "leaf"))
}

test_that("every route trains xgboost's own trees, and predicts as it does", {
  for (problem in problems) {
    for (booster in c("gbtree", "dart", "gblinear")) {
      params <- c(problem$params, booster = booster)
      want <- their_model(params, problem$x, problem$y, missing = problem$missing)
      x <- mx.nd.array(problem$x, mx.cpu())
      cases <- expand.grid(
        type = types_of(booster),
        strict = c(FALSE, TRUE),
        rows = c(0, 1, 9),
        stringsAsFactors = FALSE
      )
      for (route in routes) {
        with_xgb_route(route, {
          got <- mx.xgb.train(c(params, common), x, problem$y, 4, missing = problem$missing)
          expect_same_model(got, want)
          for (case in split(cases, seq_len(nrow(cases)))) {
            rows <- seq_len(case$rows)
            approximate <- case$rows == 1
            expect_same(
              mx.xgb.predict(
                got,
                x[rows, , drop = FALSE],
                case$type,
                approximate,
                case$strict,
                missing = problem$missing
              ),
              their_prediction(
                want,
                problem$x[rows, , drop = FALSE],
                case$type,
                approximate,
                strict_shape = case$strict,
                missing = problem$missing
              ),
              info = paste(route, booster, toString(case))
            )
          }
        })
      }
    }
  }
})

test_that("features may have any type and memory order, or be sparse", {
  withr::local_seed(1)
  whole <- unname(round(air))
  want <- their_model(list(), whole, airquality$Temp)
  expected <- stats::predict(want, whole)
  for (dtype in c("float16", "float32", "float64", "int32", "int64")) {
    x <- scrambled(whole[153:1, ], mx.cpu(), dtype)[153:1, ]
    expect_same_model(mx.xgb.train(common, x, airquality$Temp, 4), want)
    expect_same(mx.xgb.predict(want, x), expected)
  }
  for (x in list(whole, mx.nd.to.sparse(whole), mx.nd.to.sparse(whole, "csr"))) {
    expect_same_model(mx.xgb.train(common, x, airquality$Temp, 4, quantile = TRUE), want)
    expect_same(mx.xgb.predict(want, x), expected)
    expect_same(mx.xgb.predict(want, mx.xgb.DMatrix(x)), expected)
  }
  flags <- whole > 50
  expect_same(mx.xgb.predict(want, as.mx.ndarray(flags)), stats::predict(want, flags + 0))
  expect_same_model(
    mx.xgb.train(common, mushrooms$data, mushrooms$label, 4),
    their_model(list(), mushrooms$data, mushrooms$label)
  )
})

test_that("the C route copies no features into R", {
  x <- mx.nd.array(air, mx.cpu())
  before <- mx.memory()$fallback
  data <- mx.xgb.DMatrix(x, airquality$Temp)
  expect_identical(xgb_route(x)$kind, "package")
  expect_identical(mx.memory()$fallback, before)
  gc()
  expect_identical(dim(data), dim(air))
  expect_true(xgboost::xgb.DMatrix.hasinfo(data, "label"))
  expect_same_model(xgboost::xgb.train(common, data, 4), their_model(list(), air, airquality$Temp))
})

test_that("weights, margins, groups, targets and bins reach XGBoost", {
  withr::local_seed(2)
  y <- airquality$Temp
  w <- stats::runif(153)
  cases <- list(
    list(params = list(), label = y, weight = w, base_margin = w * 9),
    list(params = list(), label = cbind(y, -y), base_margin = cbind(w, 2 * w)),
    list(
      params = list(objective = "rank:pairwise"),
      label = y %% 4,
      group = c(100, 53),
      weight = 1:2
    ),
    list(
      params = list(objective = "rank:pairwise"),
      label = y %% 4,
      qid = rep(1:3, 51)[order(rep(1:3, 51))]
    ),
    list(
      params = list(objective = "survival:aft"),
      label_lower_bound = y,
      label_upper_bound = y + 5
    )
  )
  for (case in cases) {
    for (bins in list(NULL, list(max_bin = 8))) {
      make <- if (is.null(bins)) xgboost::xgb.DMatrix else xgboost::xgb.QuantileDMatrix
      params <- c(case$params, common, bins)
      want <- xgboost::xgb.train(params, do.call(make, c(list(air), case[-1], bins)), 3)
      # Each vector is passed as a matrix of one row.
      fields <- lapply(case[-1], function(x) {
        if (is.matrix(x)) as.mx.ndarray(x) else t(as.mx.ndarray(x))
      })
      for (route in routes) {
        args <- c(list(params, mx.nd.array(air), nrounds = 3, quantile = !is.null(bins)), fields)
        with_xgb_route(route, {
          expect_same_model(do.call(mx.xgb.train, args), want)
          expect_same(
            mx.xgb.predict(want, unname(air), base_margin = case$base_margin),
            stats::predict(want, air, base_margin = case$base_margin)
          )
        })
      }
    }
  }
})

test_that("a custom objective works on NDArrays", {
  y <- cbind(airquality$Temp, airquality$Month)
  squared <- function(margins, data) {
    list(grad = margins - xgboost::getinfo(data, "label"), hess = margins * 0 + 1)
  }
  for (label in list(y[, 1], y)) {
    want <- their_model(list(), air, label, objective = squared)
    for (route in routes) {
      ours <- function(margins, data) {
        expect_identical(list(mx.nd.dtype(margins), NCOL(margins)), list("float32", NCOL(label)))
        squared(margins, data)
      }
      with_xgb_route(route, {
        expect_same_model(
          mx.xgb.train(c(common, objective = ours), mx.nd.array(air), label, 4),
          want
        )
        expect_refused(
          mx.xgb.train(common, air, label, 1, objective = function(...) list(grad = 1)),
          "shape",
          "`grad`"
        )
        mine <- function(...) stop(errorCondition("mine", class = "mine"))
        expect_error(mx.xgb.train(common, air, label, 1, objective = mine), class = "mine")
      })
    }
  }
})

test_that("training stops early and goes on, and predictions follow the rounds", {
  problem <- problems$iris
  fit <- seq(1, 150, 3)
  params <- c(
    problem$params,
    common,
    list(
      eta = 1,
      eval_metric = c("mlogloss", "auc"),
      monotone_constraints = c(0, 0, 0, 0),
      interaction_constraints = list(0:1, 2:3)
    )
  )
  train <- function(trainer, make, ...) {
    evals <- list(`held-out` = make(problem$x[-fit, ], problem$y[-fit]))
    trainer(
      params,
      make(problem$x[fit, ], problem$y[fit]),
      nrounds = 30,
      evals = evals,
      verbose = 0,
      ...
    )
  }
  want <- train(xgboost::xgb.train, xgboost::xgb.DMatrix, early_stopping_rounds = 3)
  x <- mx.nd.array(problem$x)
  for (route in routes) {
    with_xgb_route(route, {
      got <- train(mx.xgb.train, mx.xgb.DMatrix, early_stopping_rounds = 3)
      expect_same_model(got, want)
      expect_equal(
        as.data.frame(attr(got, "evaluation_log")),
        as.data.frame(attr(want, "evaluation_log"))
      )
      for (range in list(NULL, "all", c(2, 3))) {
        expect_same(
          mx.xgb.predict(got, x, iterationrange = range),
          stats::predict(want, problem$x, iterationrange = range)
        )
      }
      expect_same(
        mx.xgb.predict(got, x, "leaf", ntreelimit = 5),
        their_prediction(want, problem$x, "leaf", iterationrange = 1:2)
      )
      expect_same_model(
        train(mx.xgb.train, mx.xgb.DMatrix, xgb_model = want),
        train(xgboost::xgb.train, xgboost::xgb.DMatrix, xgb_model = want)
      )
    })
  }
})

test_that("a model that is changed, saved or made by xgboost() still predicts rightly", {
  high_level <- xgboost::xgboost(air, airquality$Temp, nrounds = 2, nthreads = 1)
  for (route in routes) {
    model <- their_model(list(objective = "reg:logistic"), air, airquality$Temp / 100)
    with_xgb_route(route, {
      expect_same(mx.xgb.predict(model, air), stats::predict(model, air))
      expect_same(
        mx.xgb.predict(unserialize(serialize(model, NULL)), air),
        stats::predict(model, air)
      )
      xgboost::xgb.model.parameters(model) <- list(objective = "reg:squarederror")
      expect_same(mx.xgb.predict(model, air), stats::predict(model, air))
      expect_same(mx.xgb.predict(high_level, air), stats::predict(high_level, air))
    })
  }
})

test_that("features are named by a map, else an argument, else dimnames", {
  map <- withr::local_tempfile()
  writeBin(charToRaw("\ufeff0\tgr\u00f6\u00dfe cm\tq\r\n\r\n1 \"b%s\" int \r\n"), map)
  x <- mx.nd.array(air[, 1:2])
  for (route in routes) {
    with_xgb_route(route, {
      mapped <- mx.xgb.DMatrix(x, feature_names = c("p", "q"), feature_map = map)
      expect_identical(colnames(mapped), c("gr\u00f6\u00dfe cm", "b%s"))
      expect_identical(xgboost::getinfo(mapped, "feature_type"), c("q", "int"))
      expect_identical(colnames(mx.xgb.DMatrix(x, feature_names = c("p", "q"))), c("p", "q"))
      expect_identical(colnames(mx.xgb.DMatrix(x)), colnames(x))
    })
  }
  expect_refused(mx.xgb.DMatrix(air, feature_map = map), "shape", "`feature_map`.*5 columns")
  writeLines(c("0 a q", "2 b q"), map)
  expect_refused(mx.xgb.DMatrix(x, feature_map = map), "format", "Line 2")
  expect_refused(mx.xgb.DMatrix(x, feature_map = tempdir()), "file")
  expect_refused(mx.xgb.DMatrix(x, feature_types = c("q", "z")), "argument", "`feature_types`")
})

test_that("bad input and XGBoost's own errors name their cause", {
  y <- airquality$Temp
  model <- their_model(list(), air, y)
  for (route in routes) {
    with_xgb_route(route, {
      expect_refused(mx.xgb.train(list(objective = "%s"), air, y, 1), "xgboost", "objective.*%s")
      expect_refused(mx.xgb.DMatrix(air / 0), "xgboost", "inf")
      stale <- unserialize(serialize(mx.xgb.DMatrix(air, y), NULL))
      expect_refused(mx.xgb.train(common, stale, nrounds = 1), "argument", "freed")
      expect_refused(
        mx.xgb.train(common, air, y, 1, evals = list(a = stale)),
        "argument",
        "`evals`"
      )
    })
  }
  expect_refused(mx.xgb.predict(model, air[, -1]), "shape", "4 columns.*5 features")
  linear <- their_model(list(booster = "gblinear"), air, y)
  for (type in c("interaction", "leaf")) {
    expect_error(their_prediction(linear, air, type))
    expect_refused(mx.xgb.predict(linear, air, type), "xgboost")
  }
  expect_refused(mx.xgb.predict(list(), air), "argument", "`model`")
  expect_refused(mx.xgb.predict(model, air, "link"), "argument", "`type`")
  expect_refused(mx.xgb.predict(model, air, iterationrange = c(1, 5)), "argument", "1 to 4")
  expect_refused(
    mx.xgb.predict(model, air, ntreelimit = 1, iterationrange = 1:2),
    "argument",
    "both"
  )
  expect_refused(mx.xgb.DMatrix(air, replace(y, 2, NA)), "argument", "`label`.*NA")
  expect_refused(mx.xgb.DMatrix(air, y[-1]), "shape", "152 rows")
  expect_refused(mx.xgb.DMatrix(air, weight = cbind(y, y)), "shape", "`weight`")
  expect_refused(mx.xgb.DMatrix(air, factor(y)), "dtype", "factor")
  expect_refused(mx.xgb.DMatrix(air, y, group = c(3, 4)), "shape", "adds up to 7")
  expect_refused(mx.xgb.DMatrix(letters), "dtype", "`x`")
})

test_that("without a CUDA build, a GPU array is copied, which is said once", {
  skip_without_gpu()
  withr::local_options(mxnd.xgboost.library = NULL)
  skip_if(ffi_xgb_has_cuda(xgb_package_library(NULL)), "xgboost is built for CUDA")
  the$xgb$told <- NULL
  x <- mx.nd.array(air, mx.gpu())
  expect_message(model <- mx.xgb.train(common, x, airquality$Temp, 4), "copied to the host")
  expect_same_model(model, their_model(list(), air, airquality$Temp))
  got <- expect_silent(mx.xgb.predict(model, x))
  expect_identical(ctx(got), mx.gpu())
  expect_same(got, stats::predict(model, air))
})

test_that("a CUDA build trains and predicts from a GPU array", {
  skip_without_gpu()
  skip_if(!nzchar(Sys.getenv("MXND_XGBOOST_LIBRARY")), "MXND_XGBOOST_LIBRARY is not set")
  withr::local_options(mxnd.xgboost.library = Sys.getenv("MXND_XGBOOST_LIBRARY"))
  for (problem in problems) {
    for (booster in c("gbtree", "dart", "gblinear")) {
      x <- mx.nd.array(problem$x, mx.gpu())
      params <- c(problem$params, common, booster = booster)
      got <- mx.xgb.train(params, x, mx.nd.array(problem$y, mx.gpu()), 4, missing = problem$missing)
      want <- their_model(
        params[!names(params) %in% names(common)],
        problem$x,
        problem$y,
        missing = problem$missing
      )
      predict <- function(model, ...) {
        their_prediction(model, problem$x, ..., missing = problem$missing)
      }
      # The devices choose bins and add in different ways.
      expect_gt(stats::cor(c(predict(got, "margin")), c(predict(want, "margin"))), 0.98)
      for (type in types_of(booster)) {
        values <- mx.xgb.predict(got, x, type, missing = problem$missing)
        expect_identical(ctx(values), mx.gpu())
        expect_same(values, predict(got, type), 1e-4, info = paste(booster, type))
      }
      expect_length(mx.xgb.predict(got, x[0, ]), 0)
    }
  }
  data <- mx.xgb.DMatrix(mx.nd.array(air, mx.gpu()), mx.nd.array(airquality$Temp, mx.gpu()))
  squared <- function(margins, data) {
    expect_identical(ctx(margins), mx.gpu())
    list(grad = margins - xgboost::getinfo(data, "label"), hess = mx.nd.ones.like(margins))
  }
  train <- function(...) mx.xgb.train(c(common, base_score = 70), data, nrounds = 4, ...)
  expect_same(mx.xgb.predict(train(objective = squared), data), stats::predict(train(), air), 1e-5)
  expect_same(mx.xgb.predict(train(), data, "leaf"), their_prediction(train(), air, "leaf"))
  expect_output(train(evals = list(fit = data)), "fit-rmse")
  expect_refused(train(callbacks = list()), "argument", "`callbacks`")
})
