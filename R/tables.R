# Base R's functions that count and summarise by group.

# The groups that as.factor() would make, on the device of the NDArray `beside` if they are numbers.
as_groups <- function(x, beside) {
  if (is_numbers(x) && !inherits(x, "integer64") && length(x) > 0) {
    groups <- exact_groups(x, beside)
    # Numbers that have the same text are one level.
    if (!is.double(x) || anyDuplicated(groups$levels) == 0) {
      return(groups)
    }
  }
  factor_groups(as.factor(x))
}

# Groups for the cells of a table of the factors in the list `by`, each as long as `beside`. The
# result also has the table's `dims`, and its dimnames as `labels`. NULL if a factor is unusual.
cells <- function(by, beside) {
  count <- length(beside)
  is_usual <- function(x) is.atomic(x) && length(x) == count && !is_foreign(x)
  if (count == 0 || length(by) == 0 || !all(vapply(by, is_usual, NA))) {
    return(NULL)
  }
  sides <- lapply(by, as_groups, beside)
  labels <- lapply(sides, `[[`, "levels")
  extents <- lengths(labels, use.names = FALSE)
  if (prod(extents) == 0 || prod(extents) > .Machine$integer.max || anyNA(labels, TRUE)) {
    return(NULL)
  }
  codes <- sides[[1]]$codes
  for (k in seq_along(sides)[-1]) {
    own <- shaped(beside_ours(sides[[k]]$codes, beside))
    codes <- shaped((own - 1L) * as.integer(prod(extents[seq_len(k - 1)])) + c(codes))
  }
  list(codes = codes, levels = seq_len(prod(extents)), labels = labels, dims = extents)
}

# The group summary that equals calling `fun` with the arguments `extra`, or NULL if there is none.
summary_of <- function(fun, extra = list()) {
  name <- known_function(fun)
  if (is.null(name)) {
    inner <- if (length(extra) == 0) only_call(fun)
    return(if (!is.null(inner)) summary_of(inner$fun, inner$extra))
  }
  takes_extra <- if (name == "length") length(extra) == 0 else has_only_na_rm(extra)
  name <- if (name == "length") "count" else name
  if (name %in% summary_names && name != "quantile" && takes_extra) {
    new_summary(name, isTRUE(extra$na.rm))
  }
}

# The plain summary of each of `groups`, in base R's type, or NULL where base R would warn.
summaries_like_base <- function(x, groups, summary, is_used) {
  name <- summary$name
  result <- values(summarise_groups(if (is.double(x)) cast(x, "float64") else x, groups, summary))
  count <- function() values(summarise_groups(x, groups, new_summary("count", TRUE)))
  if (name %in% c("min", "max") && summary$na.rm && anyNA(result[is_used])) {
    NULL
  } else if (name == "sum" && !is.double(x)) {
    if (all(abs(result) <= .Machine$integer.max, na.rm = TRUE)) as.integer(result)
  } else if (name == "median" && !is.double(x) && !any(count() %% 2L == 0L & !is.na(result))) {
    as.vector(result, typeof(x))
  } else {
    result
  }
}

# The arguments below are named by base R.
# nolint start: object_name_linter.

native_tapply <- function(X, INDEX, FUN = NULL, ..., default = NA, simplify = TRUE) {
  FUN <- if (!is.null(FUN)) as_function(FUN, "FUN", parent.frame())
  by <- if (is.list(INDEX)) INDEX else list(INDEX)
  if (!is.language(INDEX) && any(lengths(by) != length(X))) {
    abort("shape", "arguments must have same length", "INDEX")
  }
  is_usual <- is_numbers(X) && identical(default, NA) && isTRUE(simplify) && !is.null(FUN)
  summary <- if (is_usual) summary_of(FUN, list(...))
  groups <- if (!is.null(summary)) cells(by, X)
  is_used <- if (!is.null(groups)) group_sizes(groups) > 0
  result <- if (any(is_used)) summaries_like_base(X, groups, summary, is_used)
  if (is.null(result) && is_traced(X)) {
    return(traced_tapply(X, INDEX, function(part) FUN(part, ...), default, simplify))
  }
  if (is.null(result)) {
    # An error from FUN is the user's own, and keeps its class.
    return(base::tapply(fallback(X), INDEX, FUN, ..., default = default, simplify = simplify))
  }
  array(replace(result, !is_used, NA), groups$dims, groups$labels)
}

native_ave <- function(x, ..., FUN = mean) {
  summary <- if (is_numbers(x) && is.function(FUN)) summary_of(FUN)
  # interaction() takes one list for its arguments.
  by <- if (...length() == 1 && is.list(..1)) ..1 else list(...)
  groups <- if (!is.null(summary)) cells(by, x)
  result <- if (!is.null(groups)) summaries_like_base(x, groups, summary, group_sizes(groups) > 0)
  if (is.null(result) && is_traced(x)) {
    return(in_our_scope(stats::ave)(x, ..., FUN = FUN))
  }
  if (is.null(result)) {
    return(like(base::do.call(stats::ave, c(list(fallback(x)), by, FUN = FUN)), x, narrow = FALSE))
  }
  codes <- shaped(beside_ours(groups$codes, x))
  if (is.double(x)) {
    result <- as.double(result)
  }
  spread <- at(like(result, x, narrow = summary$name != "count"), codes)
  unwrap(ffi_relabel(ifelse(is.na(codes), shaped(x), spread), x))
}

# nolint end

#' @export
rowsum.MXNDArray <- function(x, group, reorder = TRUE, na.rm = FALSE, ...) {
  rows <- if (is.matrix(x)) nrow(x) else length(x)
  is_usual <- is.numeric(x) && length(x) > 0 && length(dim(x)) <= 2 && isTRUE(reorder)
  is_key <- (is_numbers(group) || is.factor(group) || is.character(group)) && length(group) == rows
  is_key <- is_key && !is.matrix(group) && !anyNA(group) && !anyNA(levels(group))
  if (!is_usual || !is_key || !is_flag(na.rm)) {
    return(by_base(base::rowsum))
  }
  groups <- exact_groups(group, x)
  wide <- if (is.double(x)) cast(x, "float64") else x
  sums <- values(summarise_groups(wide, groups, new_summary("sum", na.rm), length(x) / rows))
  if (!is.double(x) && any(abs(sums) > .Machine$integer.max, na.rm = TRUE)) {
    return(by_base(base::rowsum))
  }
  structure(
    if (is.double(x)) sums else as.integer(sums),
    dim = c(length(groups$levels), length(x) / rows),
    dimnames = list(groups$levels, if (is.matrix(x)) colnames(x))
  )
}

native_tabulate <- function(bin, nbins = max(1L, bin, na.rm = TRUE)) {
  count <- if (!missing(nbins)) nbins else if (is.numeric(bin)) max(bin, 1L, na.rm = TRUE)
  if (!is.numeric(bin) || !is_count(count, 1) || count > .Machine$integer.max) {
    return(by_base(base::tabulate))
  }
  unwrap(ffi_tabulate(cast(bin, "int32"), floor(as.double(count))))
}

#' @rdname base-methods
#' @export
table <- function(...) {
  for (part in list(...)) {
    if (is.object(part) && inherits(part, "MXNDArray")) {
      counts <- table_natively(list(...), as.list(substitute(list(...)))[-1], part)
      return(or_else(counts, via_base(base::table(...), "argument")))
    }
  }
  base::table(...)
}

# `exprs` are the expressions of the `args`, which name a dimension if they are symbols.
table_natively <- function(args, exprs, beside) {
  titles <- or_else(names(args), character(length(args)))
  is_factor <- !titles %in% c("exclude", "useNA", "dnn", "deparse.level")
  is_named <- !nzchar(titles) & vapply(exprs, is.name, NA)
  titles[is_named] <- vapply(exprs[is_named], as.character, "")
  settings <- args[!is_factor]
  titles <- or_else(settings[["dnn"]], titles[is_factor])
  use_na <- or_else(settings[["useNA"]], "no")
  is_usual <- all(names(settings) %in% c("dnn", "useNA")) &&
    is.character(titles) &&
    length(titles) == sum(is_factor) &&
    (identical(use_na, "no") || identical(use_na, "ifany"))
  groups <- if (is_usual) cells(args[is_factor], beside)
  # A table leaves out NaN as it does NA.
  if (is.null(groups) || "NaN" %in% unlist(groups$labels)) {
    return(NULL)
  }
  counts <- group_sizes(groups)
  if (use_na == "no" || sum(counts) == length(beside)) {
    structure(array(counts, groups$dims, stats::setNames(groups$labels, titles)), class = "table")
  }
}

#' @exportS3Method stats::weighted.mean
weighted.mean.MXNDArray <- function(x, w, ..., na.rm = FALSE) {
  refuse_along("weighted.mean", ...)
  if (missing(w) && is_numbers(x) && is_flag(na.rm)) {
    return(mean(x, na.rm = na.rm))
  }
  fits <- !missing(w) && is_numbers(w) && length(w) == length(x)
  conforms <- fits && (is.null(dim(w)) || is.null(dim(x)) || identical(dim(w), dim(x)))
  if (!conforms || !is_numbers(x) || !is_flag(na.rm)) {
    return(by_base(stats::weighted.mean))
  }
  weights <- with_dims(w, dims_of(x))
  values(unwrap(ffi_weighted_mean(x, weights, seq_along(dims_of(x)), na.rm)))
}
