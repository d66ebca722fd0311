# Training in a second build of XGBoost, whose handles the R package must not see. The finished
# model reaches the R package as bytes.
train_apart <- function(params, data, nrounds, objective, args, x, call) {
  args <- apart_arguments(args, data$route, call)
  params$seed <- or_else(params[["seed"]], sample(.Machine$integer.max, 1))
  route <- data$route
  handles <- lapply(args$evals, dmatrix_handle)
  settings <- param_strings(
    c(list(device = xgb_device(route), validate_parameters = TRUE), params),
    call
  )
  booster <- unwrap(
    ffi_xgb_booster(route$file, c(data$handle, handles), args$bytes, settings),
    call
  )
  on.exit(ffi_xgb_free(booster))
  asked <- list(kind = 1, begin = 0, end = 0, strict = 0, training = 1, gpu = route$gpu, like = x)
  log <- list()
  for (round in args$done + seq_len(nrounds)) {
    both <- if (!is.null(objective)) {
      margins <- unwrap(ffi_xgb_predict(booster, data$handle, asked), call)
      derivatives(objective, name_predictions(margins, NULL, "margin"), data, call)
    }
    unwrap(ffi_xgb_update(booster, round - 1L, data$handle, as.list(both), route$gpu), call)
    if (length(handles) > 0) {
      scores <- parse_scores(
        unwrap(ffi_xgb_evaluate(booster, round - 1L, handles), call),
        names(handles)
      )
      log[[length(log) + 1]] <- c(iter = round, scores)
      if (args$verbose && (length(log) - 1) %% args$print_every_n == 0) {
        cat("[", round, "]", sprintf("\t%s:%f", names(scores), scores), "\n", sep = "")
      }
      if (length(log) - best_round(log, args$maximize) >= args$patience) {
        break
      }
    }
  }
  model <- receive_model(booster, route, call)
  annotate_model(model, data, params, log, args)
}

apart_arguments <- function(args, route, call) {
  known <- c("evals", "early_stopping_rounds", "maximize", "verbose", "print_every_n", "xgb_model")
  for (arg in setdiff(names(args), known)) {
    message <- sprintf("`%s` cannot be used on a GPU. Move `x` with `mx.nd.copyto()`.", arg)
    abort("argument", message, arg, call)
  }
  evals <- as.list(args$evals)
  suits <- function(x) inherits(x, "mxnd_DMatrix") && identical(x$route, route)
  if (!all(vapply(evals, suits, NA)) || sum(nzchar(names(evals))) < length(evals)) {
    message <- "`evals` must be a named list from `mx.xgb.DMatrix()`, on the device of `x`."
    abort("argument", message, "evals", call)
  }
  patience <- args$early_stopping_rounds
  if (!is.null(patience) && length(evals) == 0) {
    abort("argument", "`early_stopping_rounds` needs `evals`.", "evals", call)
  }
  start <- args$xgb_model
  list(
    evals = evals,
    patience = if (is.null(patience)) {
      Inf
    } else {
      as_whole(patience, "early_stopping_rounds", 1, call = call)
    },
    maximize = if (!is.null(args$maximize)) as_flag(args$maximize, "maximize", call),
    verbose = !isTRUE(args$verbose == 0),
    print_every_n = as_whole(or_else(args$print_every_n, 1), "print_every_n", 1, call = call),
    done = if (is.null(start)) 0L else model_facts(start, call)$rounds,
    bytes = if (is.null(start)) raw() else send_model(start, route, call)
  )
}

# Parameters as strings for XGBoost's C API. Each metric becomes a parameter of its own.
param_strings <- function(params, call) {
  bracket <- function(items) paste0("[", paste(items, collapse = ","), "]")
  spell <- function(value, name) {
    if (anyNA(value, TRUE) || !is.atomic(unlist(value)) || length(value) == 0) {
      abort("argument", sprintf("`params$%s` must be numbers or text.", name), "params", call)
    }
    number <- function(x) if (is.double(x)) sprintf("%.17g", x) else as.character(x)
    text <- if (is.character(value) || name == "eval_metric") {
      unlist(value)
    } else if (name == "monotone_constraints") {
      chartr("[]", "()", bracket(number(value)))
    } else if (is.list(value)) {
      bracket(vapply(value, function(part) bracket(number(part)), ""))
    } else if (length(value) > 1) {
      bracket(number(value))
    } else {
      number(value)
    }
    stats::setNames(enc2utf8(as.character(text)), rep(name, length(text)))
  }
  unlist(unname(Map(spell, params, enc2utf8(names(params)))))
}

# XGBoost's line is "[round]", and then "set-metric:score" after each tab.
parse_scores <- function(line, sets) {
  fields <- strsplit(line, "\t", fixed = TRUE)[[1]][-1]
  set <- sets[as.integer(sub("-.*", "", fields))]
  stats::setNames(
    as.double(sub(".*:", "", fields)),
    paste0(set, sub("^[0-9]+(.*):.*", "\\1", fields))
  )
}

# The entry of `log` whose last score is best.
best_round <- function(log, maximize) {
  last <- length(log[[1]])
  maximize <- or_else(
    maximize,
    grepl("-(auc|aucpr|map|ndcg|pre)(@[0-9]+)?-?$", names(log[[1]])[[last]])
  )
  scores <- vapply(log, `[[`, double(1), last)
  max(which.max(if (maximize) scores else -scores), 1)
}

# Gives `model` the feature names, parameters and attributes that xgb.train() would have set.
annotate_model <- function(model, data, params, log, args) {
  for (name in intersect(c("feature_name", "feature_type"), names(data$info))) {
    xgboost::setinfo(model, name, data$info[[name]])
  }
  if (!is.null(params[["nthread"]])) {
    xgboost::xgb.model.parameters(model) <- params["nthread"]
  }
  if (is.finite(args$patience) && length(log) > 0) {
    best <- log[[best_round(log, args$maximize)]]
    found <- list(best_iteration = best[["iter"]], best_score = best[length(best)])
    xgboost::xgb.attributes(model) <- list(best_iteration = found[[1]] - 1, best_score = found[[2]])
    attr(model, "early_stop") <- found
  }
  if (length(log) > 0) {
    scores <- as.data.frame(do.call(rbind, log))
    attr(model, "evaluation_log") <- stats::setNames(scores, chartr("-", "_", names(scores)))
  }
  attr(model, "params") <- params
  model
}
