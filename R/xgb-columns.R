# The features `x`, with named columns in the order of the model's features.
match_columns <- function(x, model, call = sys.call(sys.parent())) {
  given <- colnames(x)
  if (is.null(given)) {
    return(x)
  }
  wanted <- model_features(model, call)
  if (is.null(wanted)) {
    # These are XGBoost's own names for features that have none.
    wanted <- paste0("f", seq_along(given) - 1L)
    if (!setequal(given, wanted)) {
      warn(
        paste(
          "The model has no feature names, so the named columns of `x` are taken by position.",
          "Use `unname(x)` if that is meant."
        ),
        call
      )
      return(x)
    }
  }
  if (same_names(given, wanted)) {
    return(x)
  }
  positions <- match(wanted, given)
  if (is_dmatrix(x) || anyNA(positions) || anyDuplicated(positions)) {
    refuse_columns(given, wanted, "x", "the model", call)
  }
  xgb_features(x[, positions, drop = FALSE], call)
}

# Refuses columns that XGBoost would pair by position with others of different names.
check_columns <- function(given, wanted, arg, owner, call = sys.call(sys.parent())) {
  comparable <- length(given) > 0 && length(given) == length(wanted)
  if (comparable && !same_names(given, wanted)) {
    refuse_columns(given, wanted, arg, owner, call)
  }
}

refuse_columns <- function(given, wanted, arg, owner, call) {
  shown <- function(name) encodeString(name, quote = "\"")
  absent <- setdiff(wanted, given)
  problem <- if (length(absent) > 0) {
    sprintf("has no column %s, which is a feature of %s.", shown(absent[[1]]), owner)
  } else {
    k <- match(FALSE, (given == wanted) %in% TRUE)
    pair <- shown(c(given[[k]], wanted[[k]]))
    sprintf("has %s as column %d, where %s has %s.", pair[[1]], k, owner, pair[[2]])
  }
  advice <- "Give both the same column names, in the same order."
  abort("shape", paste0("`", arg, "` ", problem, " ", advice), arg, call)
}

# XGBoost keeps the bytes of a name but not their encoding, so equal bytes count too.
same_names <- function(a, b) {
  as_bytes <- function(names) `Encoding<-`(names, "bytes")
  isTRUE(all(a == b)) || isTRUE(all(as_bytes(a) == as_bytes(b)))
}

# The names of the features of `model`, or NULL.
model_features <- function(model, call) {
  names <- via_xgboost(xgboost::getinfo(model, "feature_name"), call)
  if (length(names) > 0) {
    `Encoding<-`(names, ifelse(validUTF8(names), "UTF-8", "unknown"))
  }
}
