# Models move between two builds of XGBoost as bytes. A build passes over the fields that it does
# not know, so a model from another version can load without complaint and predict something else.

# The bytes of a model, in a form that every version reads. `save(format)` gives "ubj" or "json".
#
# From XGBoost 3.3, a dart model is a "gbtree" with the weights of its trees inside. Earlier
# versions want a "dart" that holds a "gbtree" and the weights, and later ones still read that. The
# text is edited as it is, because XGBoost's JSON can have a bare NaN, which parsers refuse.
portable_model <- function(save) {
  bytes <- save("ubj")
  if (!has_tree_weights(bytes)) {
    return(bytes)
  }
  booster <- paste0(
    '"gradient_booster":\\{"model":(\\{.*),',
    '("weight_drop":\\[[^]]*\\])\\},"name":"gbtree"\\}'
  )
  dart <- '"gradient_booster":{"gbtree":{"model":\\1},"name":"gbtree"},"name":"dart",\\2}'
  charToRaw(sub(booster, dart, rawToChar(save("json")), useBytes = TRUE))
}

has_tree_weights <- function(bytes) {
  length(grepRaw("weight_drop", bytes, fixed = TRUE)) > 0
}

# The bytes of the R package's `model`, for the library of `route`.
send_model <- function(model, route, call) {
  save <- function(format) via_xgboost(xgboost::xgb.save.raw(model, format), call)
  bytes <- portable_model(save)
  check_crossing(model, bytes, route, call)
  bytes
}

# A `booster` of the library of `route`, as a model of the R package.
receive_model <- function(booster, route, call) {
  save <- function(format) unwrap(ffi_xgb_save(booster, format), call)
  model <- via_xgboost(xgboost::xgb.load.raw(portable_model(save)), call)
  check_crossing(model, save("ubj"), route, call)
  model
}

# Stops unless `model` in the R package and `bytes` in the library of `route` give the same margins.
# A lost weight or intercept moves the margin of any row, so a few rows are enough.
check_crossing <- function(model, bytes, route, call) {
  rows <- matrix(c(NA, 0, 1), 3, model_facts(model, call)$features)
  asked <- c(kind = 1, begin = 0, end = 0, strict = 0)
  # The rows and both results stay on the host.
  rows <- as.mx.ndarray(rows, mx.cpu())
  here <- public_predict(model, rows, asked, NA, NULL, call)

  booster <- unwrap(ffi_xgb_booster(route$file, list(), bytes, c(nthread = "1")), call)
  on.exit(ffi_xgb_free(booster))
  source <- xgb_source(rows, list(gpu = -1), NA_real_, 1)
  data <- unwrap(ffi_xgb_matrix(route$file, source, 0L, NULL), call)
  on.exit(ffi_xgb_free(data), add = TRUE)
  asked <- c(as.list(asked), list(training = 0, gpu = -1, like = rows))
  there <- unwrap(ffi_xgb_predict(booster, data, asked), call)

  # Versions add up the trees in different orders.
  if (!isTRUE(all.equal(as.vector(here), as.vector(there), tolerance = 1e-4))) {
    message <- sprintf(
      "The model predicts differently in xgboost %s and in %s. Use one version for both.",
      getNamespaceVersion("xgboost"),
      encodeString(rawToChar(route$file), quote = "\"")
    )
    abort("xgboost", message, NULL, call)
  }
}

# The model that training goes on from, which may be given as bytes or as the path of a file.
start_model <- function(start, call) {
  if (is.character(start)) {
    path <- readable_path(start, "xgb_model", call)
    bytes <- readBin(path, raw(), file.size(path))
    model <- via_xgboost(xgboost::xgb.load(path), call)
  } else if (is.raw(start)) {
    bytes <- start
    model <- via_xgboost(xgboost::xgb.load.raw(bytes), call)
  } else {
    return(start)
  }
  if (has_tree_weights(bytes) && !has_tree_weights(xgboost::xgb.save.raw(model))) {
    message <- sprintf(
      "`xgb_model` is a dart model of a later XGBoost, whose weights xgboost %s would drop. %s",
      getNamespaceVersion("xgboost"),
      "Update that package."
    )
    abort("xgboost", message, "xgb_model", call)
  }
  model
}
