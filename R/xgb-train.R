#' Train XGBoost on an NDArray
#'
#' This needs the package xgboost, version 3 or later. On the CPU it gives the same model as
#' `xgboost::xgb.train()` does for the same values.
#'
#' @section On a GPU:
#' A GPU array goes straight to a build of XGBoost for CUDA: the library that
#' `options(mxnd.xgboost.library =)` names, or else the R package's own, if it is one. PyPI's
#' xgboost has such a library, as `xgboost/lib/libxgboost.so`. Without one, the array is copied to
#' the host, and a message says so once.
#'
#' Training then runs on that GPU, and keeps only the bins of the features if the booster allows.
#' Of the arguments of `xgb.train()`, it takes `evals`, `early_stopping_rounds`, `maximize`,
#' `verbose`, `print_every_n` and `xgb_model`.
#'
#' That library and the R package may be different versions. A model that moves between them, dart
#' included, is tried on a few rows in both, and is refused if they disagree.
#'
#' @param params A named list of XGBoost's parameters.
#' @param x The features, as for [mx.xgb.DMatrix()], or a result of that.
#' @param label As for [mx.xgb.DMatrix()].
#' @param nrounds The number of rounds.
#' @param ... Further arguments of [mx.xgb.DMatrix()] and of `xgboost::xgb.train()`. `evals` is a
#'   named list of results of the first. Where they or `xgb_model` name their features, `x` must
#'   have the same names in the same order, or none.
#' @param objective A function of the margins, as an NDArray, and the DMatrix. It gives a list of
#'   `grad` and `hess`, each with the dims of the margins: rows, or rows by targets. They stay on
#'   their device. `params$objective` may be such a function too.
#' @returns An ordinary `xgb.Booster`.
#' @seealso [mx.xgb.predict()], and `vignette("xgboost", "mxnd")`.
#' @examplesIf requireNamespace("xgboost", quietly = TRUE)
#' x <- mx.nd.array(mtcars[-1])
#' y <- mx.nd.array(mtcars$mpg)
#' log_cosh <- function(margins, data) {
#'   list(grad = tanh(margins - y), hess = mx.nd.ones.like(margins))
#' }
#' mx.xgb.train(list(nthread = 1, base_score = 20), x, y, nrounds = 10, objective = log_cosh)
#' @export
mx.xgb.train <- function(params = list(), x, label = NULL, nrounds, ..., objective = NULL) {
  call <- sys.call()
  params <- xgb_params(params)
  nrounds <- as_whole(if (!missing(nrounds)) nrounds, "nrounds", 0)
  if (is.function(params[["objective"]]) && is.null(objective)) {
    objective <- params[["objective"]]
    params[["objective"]] <- NULL
  }
  if (!is.null(objective) && (!is.function(objective) || !is.null(params[["objective"]]))) {
    abort(
      "argument",
      "`objective` must be a function, and `params` must then have none.",
      "objective"
    )
  }
  args <- list(...)
  if (sum(nzchar(names(args))) < length(args)) {
    abort("argument", "Arguments after `nrounds` must have names.")
  }
  check_dmatrices(if (is.list(args[["evals"]])) args[["evals"]], "evals")
  for_data <- names(args) %in% names(formals(mx.xgb.DMatrix))
  x <- xgb_features(x)
  data <- training_data(x, label, args[for_data], params, call)
  if (inherits(data, "mxnd_DMatrix")) {
    on.exit(if (!is_dmatrix(x)) ffi_xgb_free(data$handle))
  }
  args <- args[!for_data]
  args$xgb_model <- start_model(args[["xgb_model"]], call)
  check_training_columns(colnames(data), args, call)
  train <- if (inherits(data, "mxnd_DMatrix")) train_apart else train_in_package
  model <- train(params, data, nrounds, objective, args, x, call)
  attr(model, "call") <- match.call()
  model
}

# A plain list, with underscores in its names.
xgb_params <- function(params, call = sys.call(sys.parent())) {
  if (
    !is.list(params) || sum(nzchar(names(params), keepNA = TRUE), na.rm = TRUE) < length(params)
  ) {
    abort("argument", "`params` must be a list with a name for each entry.", "params", call)
  }
  params <- Filter(Negate(is.null), unclass(params))
  stats::setNames(params, chartr(".", "_", names(params)))
}

training_data <- function(x, label, args, params, call) {
  if (is_dmatrix(x)) {
    if (!is.null(label) || length(args) > 0) {
      arg <- c(names(args), "label")[[1]]
      abort("argument", sprintf("Give `%s` when making a DMatrix, not here.", arg), arg, call)
    }
    return(x)
  }
  # On a GPU, prefer quantile bins: XGBoost also keeps a matrix of values on the host, but not a
  # matrix of bins.
  binned <- xgb_route(x, call)$gpu >= 0 &&
    !identical(params[["booster"]], "gblinear") &&
    all(params[["tree_method"]] %in% c("auto", "hist"))
  defaults <- list(quantile = binned, max_bin = params[["max_bin"]], nthread = params[["nthread"]])
  args <- c(args, Filter(Negate(is.null), defaults[setdiff(names(defaults), names(args))]))
  args <- c(list(x, label), args)
  withCallingHandlers(do.call(mx.xgb.DMatrix, args, quote = TRUE), mxnd_error = function(cnd) {
    cnd$call <- call
    stop(cnd)
  })
}

# XGBoost pairs the columns of evaluation data and of an earlier model by position.
check_training_columns <- function(names, args, call) {
  for (data in Filter(is_dmatrix, if (is.list(args[["evals"]])) args[["evals"]])) {
    check_columns(colnames(data), names, "evals", "`x`", call)
  }
  if (inherits(args[["xgb_model"]], "xgb.Booster")) {
    check_columns(names, model_features(args[["xgb_model"]], call), "x", "`xgb_model`", call)
  }
}

train_in_package <- function(params, data, nrounds, objective, args, x, call) {
  on_host <- function(margins, data) {
    both <- derivatives(objective, as_predictions(margins, x), data, call)
    lapply(both, xgb_plain)
  }
  args <- c(list(params, data, nrounds, objective = if (!is.null(objective)) on_host), args)
  via_xgboost(do.call(xgboost::xgb.train, args, quote = TRUE), call)
}

# The user's gradient and hessian, as matrices of rows by targets.
derivatives <- function(objective, margins, data, call) {
  # An error from the objective is the user's own, and keeps its class.
  both <- withCallingHandlers(objective(margins, data), error = function(cnd) {
    cnd$from_objective <- TRUE
    stop(cnd)
  })
  dims <- c(NROW(margins), NCOL(margins))
  lapply(c(grad = "grad", hess = "hess"), function(name) {
    x <- if (is.list(both)) both[[name]]
    if (!is_numbers(x) || length(dim(x)) > 2 || any(c(NROW(x), NCOL(x)) != dims)) {
      wanted <- sprintf("a list whose `%s` has dims %d x %d", name, dims[[1]], dims[[2]])
      abort("shape", paste0("`objective` must give ", wanted, "."), "objective", call)
    }
    shaped(x, dims)
  })
}
