#' Predict with XGBoost from an NDArray
#'
#' Values and margins of tree models are computed straight from the array's memory. For other types,
#' and for `gblinear`, XGBoost first makes its own copy; `gblinear` works on the host. See
#' [mx.xgb.train()] for GPUs.
#'
#' @param model An `xgb.Booster`.
#' @param x The features, as for [mx.xgb.DMatrix()], or a result of that. Named columns are
#'   matched to the model's features in any order, and other names are an error. A DMatrix must have
#'   the model's order. Columns without names are taken by position. So are those for a model
#'   without names, with a warning if `x` has some.
#' @param type `"value"`, `"margin"`, `"contribution"` (SHAP values), `"interaction"` or `"leaf"`.
#'   XGBoost refuses the last two for `gblinear`.
#' @param approximate Whether contributions and interactions use the quicker approximation.
#' @param strict_shape Whether to keep the dimensions for classes and trees when their extent is 1.
#' @param iterationrange The first and the last round to use, counted from 1, or `"all"`. The
#'   default is up to the best round if training stopped early, and otherwise all.
#' @param ntreelimit Instead of that, a number of trees, which is divided by `num_parallel_tree` and
#'   rounded down. 0 means all.
#' @inheritParams mx.xgb.DMatrix
#' @returns A float32 NDArray on the device of `x`, with the dims and names that xgboost's own
#'   `predict()` gives.
#' @examplesIf requireNamespace("xgboost", quietly = TRUE)
#' x <- mx.nd.array(mtcars[-1])
#' model <- mx.xgb.train(list(nthread = 1), x, mtcars$mpg, nrounds = 5)
#' mx.xgb.predict(model, x[1:3, ])
#' mx.xgb.predict(model, x[1:3, ], "contribution")
#' @export
mx.xgb.predict <- function(
  model,
  x,
  type = "value",
  approximate = FALSE,
  strict_shape = FALSE,
  iterationrange = NULL,
  ntreelimit = NULL,
  missing = NA,
  base_margin = NULL
) {
  x <- xgb_features(x)
  facts <- model_facts(model)
  if (ncol(x) != facts$features) {
    abort(
      "shape",
      sprintf("`x` has %d columns, but the model has %d features.", ncol(x), facts$features),
      "x"
    )
  }
  x <- match_columns(x, model)
  kinds <- c(value = 0, margin = 1, contribution = 2, interaction = 4, leaf = 6)
  kind <- kinds[[as_choice(type, names(kinds), "type")]]
  asked <- c(
    kind = kind + (as_flag(approximate, "approximate") && kind %in% c(2, 4)),
    model_rounds(model, facts, iterationrange, ntreelimit),
    strict = as_flag(strict_shape, "strict_shape")
  )
  missing <- stored_missing(missing, x)
  fields <- xgb_fields(list(base_margin = base_margin), nrow(x))
  if (is_dmatrix(x) && (length(fields) > 0 || !is.na(missing))) {
    abort("argument", "Give `missing` and `base_margin` when making a DMatrix, not here.", "x")
  }
  route <- if (inherits(x, "mxnd_DMatrix")) x$route else xgb_route(x)
  if (route$kind == "public") {
    return(public_predict(model, x, asked, missing, fields$base_margin))
  }
  asked <- c(as.list(asked), list(training = 0, gpu = route$gpu, like = x))
  # A linear model predicts on the host anyway, and XGBoost 3.4 crashes on one that has a GPU.
  if (facts$linear) {
    route$gpu <- -1
  }
  predict <- if (type == "leaf" && route$gpu >= 0) gpu_leaves else native_predict
  result <- predict(model, x, facts, route, asked, missing, fields, sys.call())
  name_predictions(result, x, type)
}

native_predict <- function(model, x, facts, route, asked, missing, fields, call) {
  data <- if (is_dmatrix(x)) x$handle else xgb_source(x, route, missing, facts$threads, fields)
  if (!is_dmatrix(x) && (asked$kind > 1 || facts$linear)) {
    data <- unwrap(ffi_xgb_matrix(route$file, data, 0L, NULL), call)
    on.exit(ffi_xgb_free(data))
  }
  unwrap(ffi_xgb_predict(model_booster(model, facts, route, call), data, asked), call)
}

# XGBoost's kernel for leaves (as of 3.4) misreads missing values in a last block of rows that is
# not full. So rows are added, or else the work is done on the CPU.
gpu_leaves <- function(model, x, facts, route, asked, missing, fields, call) {
  if (is_dmatrix(x)) {
    return(native_predict(model, x, facts, replace(route, "gpu", -1), asked, missing, list(), call))
  }
  padded <- rbind(bare(x), matrix(NA, -nrow(x) %% 256, ncol(x)))
  leaves <- native_predict(model, padded, facts, route, asked, missing, list(), call)
  utils::head(leaves, nrow(x))
}

name_predictions <- function(result, x, type) {
  rank <- length(dim(result))
  if (rank == 1) {
    return(shaped(result, NULL, rownames(x)))
  }
  labels <- c(list(rownames(x)), vector("list", rank - 1))
  if (!is.null(colnames(x))) {
    last <- switch(type, contribution = rank, interaction = rank - 0:1)
    labels[last] <- list(c(colnames(x), "(Intercept)"))
  }
  shaped(result, dim(result), if (any(lengths(labels) > 0)) labels)
}

public_predict <- function(model, x, asked, missing, base_margin, call = sys.call(sys.parent())) {
  kind <- asked[["kind"]]
  empty <- nrow(x) == 0 && !is_dmatrix(x)
  features <- plain_features(x, missing)
  # A model from xgboost() has a method of its own, with other arguments.
  predict <- utils::getS3method("predict", "xgb.Booster")
  result <- via_xgboost(
    call = call,
    predict(
      model,
      if (empty) empty_dmatrix(x) else features$x,
      missing = features$missing,
      outputmargin = kind == 1,
      predcontrib = kind %in% 2:3,
      predinteraction = kind %in% 4:5,
      approxcontrib = kind %in% c(3, 5),
      predleaf = kind == 6,
      iterationrange = if (asked[["end"]] == 0) "all" else asked[c("begin", "end")] + 1:0,
      strict_shape = asked[["strict"]] == 1,
      base_margin = if (!empty && !is.null(base_margin)) xgb_plain(base_margin) + 0
    )
  )
  as_predictions(result, x)
}

# Plain predictions as an NDArray beside the features `x`.
as_predictions <- function(values, x) {
  as.mx.ndarray(if (is.mx.ndarray(x)) like(values, x) else values, dtype = "float32")
}

# The boosting rounds to use, as `begin`, from 0, and the exclusive `end`, which is 0 for all.
model_rounds <- function(model, facts, range, trees, call = sys.call(sys.parent())) {
  if (!is.null(trees)) {
    if (!is.null(range)) {
      abort(
        "argument",
        "`ntreelimit` and `iterationrange` cannot both be given.",
        "ntreelimit",
        call
      )
    }
    least <- if (is_count(trees) && trees == 0) 0 else facts$parallel
    most <- (facts$rounds + 1) * facts$parallel - 1
    return(c(begin = 0, end = as_whole(trees, "ntreelimit", least, most, call) %/% facts$parallel))
  }
  if (is.null(range) || identical(range, "all")) {
    best <- if (is.null(range)) xgboost::xgb.attr(model, "best_iteration")
    return(c(begin = 0, end = sum(as.double(best) + 1, na.rm = TRUE)))
  }
  if (!is.numeric(range) || length(range) != 2) {
    abort("argument", "`iterationrange` must be two rounds, or \"all\".", "iterationrange", call)
  }
  first <- as_whole(range[[1]], "iterationrange", 1, facts$rounds, call)
  c(begin = first - 1, end = as_whole(range[[2]], "iterationrange", first, facts$rounds, call))
}

# An environment of what we know of a model. Finding it out takes longer than a GPU's prediction, so
# it is kept on the model's pointer until the model changes. Saving a model leaves it behind.
model_facts <- function(model, call = sys.call(sys.parent())) {
  own <- xgb_package_library(call)
  pointer <- if (inherits(model, "xgb.Booster") && is.list(model)) model$ptr
  if (typeof(pointer) != "externalptr") {
    abort("argument", "`model` must be an xgb.Booster of xgboost 3 or later.", "model", call)
  }
  booster <- if (!is.null(own)) unwrap(ffi_xgb_borrow(own, pointer), call)
  state <- if (!is.null(own)) unwrap(ffi_xgb_state(booster), call)
  facts <- attr(pointer, "mxnd")
  if (is.null(state) || !identical(facts$state, state)) {
    learner <- via_xgboost(xgboost::xgb.config(model), call)$learner
    trees <- or_else(learner$gradient_booster[["gbtree"]], learner$gradient_booster)
    facts <- list2env(
      parent = emptyenv(),
      list(
        state = state,
        booster = booster,
        features = as.integer(learner$learner_model_param$num_feature),
        threads = as.integer(learner$generic_param$nthread),
        linear = learner$gradient_booster$name == "gblinear",
        parallel = as.integer(or_else(trees$gbtree_model_param$num_parallel_tree, 1)),
        rounds = xgboost::xgb.get.num.boosted.rounds(model)
      )
    )
    attr(pointer, "mxnd") <- facts
  }
  facts
}

# The model's own handle, or a copy of it in the library and on the device of `route`.
model_booster <- function(model, facts, route, call = sys.call(sys.parent())) {
  if (route$kind == "package") {
    return(facts$booster)
  }
  if (!identical(facts$route, route)) {
    bytes <- send_model(model, route, call)
    params <- c(device = xgb_device(route), nthread = facts$threads)
    facts$copy <- unwrap(ffi_xgb_booster(route$file, list(), bytes, params), call)
    facts$route <- route
  }
  facts$copy
}

xgb_device <- function(route) {
  if (route$gpu < 0) "cpu" else paste0("cuda:", route$gpu)
}
