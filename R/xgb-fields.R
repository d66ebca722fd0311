# Checks the `fields` that go with the rows of the features, such as labels, and drops NULL ones.
xgb_fields <- function(fields, rows, call = sys.call(sys.parent())) {
  fields <- Filter(Negate(is.null), fields)
  fields[] <- Map(xgb_field, fields, names(fields), rows, list(call))
  refuse <- function(arg, problem) abort("shape", paste0("`", arg, "` ", problem, "."), arg, call)
  if (!is.null(fields$group) && !is.null(fields$qid)) {
    refuse("group", "and `qid` cannot both be given")
  }
  if (!is.null(fields$group) && sum(fields$group) != rows) {
    refuse("group", sprintf("adds up to %.0f, but `x` has %d rows", sum(fields$group), rows))
  }
  # In ranking, a weight belongs to a group.
  groups <- if (is.null(fields$qid)) length(fields$group) else length(unique(values(fields$qid)))
  for (arg in setdiff(names(fields), "group")) {
    count <- NROW(fields[[arg]])
    if (count != rows && !(arg == "weight" && groups > 0 && count == groups)) {
      refuse(arg, sprintf("has values for %.0f rows, but `x` has %d", count, rows))
    }
  }
  fields
}

# A vector, or for labels and margins also a matrix with a column for each target.
xgb_field <- function(x, arg, rows, call) {
  x <- as_input(x, arg)
  refuse <- function(kind, problem) abort(kind, paste0("`", arg, "` ", problem, "."), arg, call)
  if (!is_numbers(x)) {
    refuse("dtype", paste("must be numeric or logical, not", class(x)[[1]]))
  }
  if (anyNA(x)) {
    refuse("argument", "must not contain NA or NaN")
  }
  if (arg %in% c("group", "qid") && any(x < 0 | x != floor(x))) {
    refuse("argument", "must be whole numbers that are not negative")
  }
  dims <- dims_of(x)
  if (
    length(dims) == 2 && dims[[1]] == rows && dims[[2]] > 1 && arg %in% c("label", "base_margin")
  ) {
    return(x)
  }
  if (sum(dims != 1) > 1) {
    refuse("shape", paste("must be a vector, but has dims", paste(dims, collapse = " x ")))
  }
  if (is.object(x)) shaped(x) else as.vector(x)
}

# The names and types of the features of `x`, under XGBoost's names for them.
xgb_texts <- function(x, names, types, map, call = sys.call(sys.parent())) {
  texts <- list(feature_name = or_else(names, colnames(x)), feature_type = types)
  args <- c("feature_names", "feature_types")
  if (!is.null(map)) {
    texts <- read_feature_map(map, call)
    args <- rep("feature_map", 2)
  }
  for (k in which(!vapply(texts, is.null, NA))) {
    text <- texts[[k]]
    if (
      !is.character(text) ||
        length(text) != ncol(x) ||
        anyNA(text) ||
        !all(validUTF8(enc2utf8(text)))
    ) {
      message <- sprintf("`%s` must have text for each of %d columns.", args[[k]], ncol(x))
      abort("shape", message, args[[k]], call)
    }
  }
  for (type in unique(texts$feature_type)) {
    as_choice(type, ffi_xgb_feature_kinds(), args[[2]], call)
  }
  lapply(Filter(Negate(is.null), texts), enc2utf8)
}

read_feature_map <- function(file, call) {
  path <- readable_path(file, "feature_map", call)
  lines <- readLines(path, warn = FALSE, encoding = "bytes", skipNul = TRUE)
  withCallingHandlers(
    unwrap(ffi_xgb_feature_map(charToRaw(paste(lines, collapse = "\n")))),
    mxnd_error = function(cnd) {
      refuse_file("format", file, conditionMessage(cnd), "feature_map", call)
    }
  )
}

readable_path <- function(file, arg, call) {
  path <- as_path(file, arg, call)
  if (!ffi_is_file(charToRaw(path)) || file.access(path, 4) != 0) {
    refuse_file("file", file, "It is not an ordinary file that may be read.", arg, call)
  }
  path
}

refuse_file <- function(kind, file, problem, arg, call) {
  abort(kind, paste0("Cannot read ", encodeString(file, quote = "\""), ". ", problem), arg, call)
}
