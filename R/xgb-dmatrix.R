#' Make XGBoost's training data from an NDArray
#'
#' XGBoost reads the array's own memory, with no matrix of doubles in between. A sparse matrix or a
#' data frame goes to it as it is.
#'
#' @param x The features, a row for each observation: an NDArray, a plain matrix, a data frame, or a
#'   sparse matrix, whose gaps are missing values.
#' @param label,weight Numbers without `NA`, one for each row: a vector, a column or a row. `label`
#'   may have a column for each target. With ranking groups, a weight is for a group.
#' @param base_margin The margins to start from, with a column for each class or target.
#' @param missing A number that means missing, as `NA` and `NaN` always do. It is compared in the
#'   array's own type: -9999 finds the -10000 that float16 stores for it, and in float64, 0 does not
#'   find 1e-60.
#' @param group,qid For ranking: the size of each group of rows, or the sorted group of each row.
#' @param label_lower_bound,label_upper_bound The range of each label, for survival models.
#' @param feature_names,feature_types Text for each column. Names default to `colnames(x)`, and then
#'   to XGBoost's `f0`, `f1` and so on. A type is `"q"`, `"float"`, `"int"`, `"i"` (an indicator) or
#'   `"c"` (categories, counted from 0).
#' @param feature_map The path of a UTF-8 file that overrules both. Each line has a column's number
#'   from 0, its name and its type, as XGBoost has them or as [write.table()] and [write.csv()]
#'   write them, with or without quotes, a header and row names.
#' @param quantile Whether to keep only the bin of each value, which takes far less memory. It is
#'   for `tree_method = "hist"`, the default.
#' @param max_bin,ref With `quantile`: the number of bins, which training must use too, and the
#'   training matrix whose bins evaluation data must share.
#' @param nthread Threads for XGBoost. The default is all.
#' @returns An ordinary `xgb.DMatrix`; but on a GPU, with a CUDA build of XGBoost, an
#'   `mxnd_DMatrix`, which works with [mx.xgb.train()], [mx.xgb.predict()], `dim()`, `colnames()`
#'   and `getinfo()`. Neither survives being saved.
#' @examplesIf requireNamespace("xgboost", quietly = TRUE)
#' mx.xgb.DMatrix(mx.nd.array(mtcars[-1]), mtcars$mpg, nthread = 1)
#' @export
mx.xgb.DMatrix <- function(
  x,
  label = NULL,
  weight = NULL,
  base_margin = NULL,
  missing = NA,
  group = NULL,
  qid = NULL,
  label_lower_bound = NULL,
  label_upper_bound = NULL,
  feature_names = NULL,
  feature_types = NULL,
  feature_map = NULL,
  quantile = FALSE,
  max_bin = 256,
  ref = NULL,
  nthread = NULL
) {
  x <- xgb_features(x)
  if (is_dmatrix(x) || !(is.null(ref) || is_dmatrix(ref))) {
    arg <- if (is_dmatrix(x)) "x" else "ref"
    abort("argument", "`ref` must be a DMatrix or NULL, and `x` must not be one.", arg)
  }
  check_dmatrices(list(ref), "ref")
  fields <- xgb_fields(mget(xgb_field_names), nrow(x))
  texts <- xgb_texts(x, feature_names, feature_types, feature_map)
  check_columns(texts$feature_name, colnames(ref), "x", "`ref`")
  missing <- stored_missing(missing, x)
  bins <- if (as_flag(quantile, "quantile")) as_whole(max_bin, "max_bin", 2) else 0L
  threads <- as_whole(or_else(nthread, 0), "nthread", -1)
  route <- xgb_route(x)
  if (!is.null(ref) && (bins == 0 || inherits(ref, "mxnd_DMatrix") != (route$kind == "apart"))) {
    abort("argument", "`ref` needs `quantile = TRUE`, and must be on the device of `x`.", "ref")
  }
  if (route$kind == "public") {
    return(public_dmatrix(x, fields, texts, missing, bins, ref, threads))
  }
  source <- xgb_source(x, route, missing, threads, fields, texts)
  handle <- unwrap(ffi_xgb_matrix(route$file, source, bins, dmatrix_handle(ref)))
  if (route$kind == "apart") {
    info <- c(lapply(fields, xgb_detached), texts)
    return(structure(
      list(handle = handle, route = route, dims = dim(x), info = info),
      class = "mxnd_DMatrix"
    ))
  }
  structure(
    unwrap(ffi_xgb_bare(handle)),
    class = c("xgb.DMatrix", if (bins > 0) "xgb.QuantileDMatrix"),
    fields = list2env(lapply(c(fields, texts), function(field) TRUE), parent = emptyenv())
  )
}

xgb_field_names <- c(
  "label",
  "weight",
  "base_margin",
  "group",
  "qid",
  "label_lower_bound",
  "label_upper_bound"
)

public_dmatrix <- function(
  x,
  fields,
  texts,
  missing,
  bins,
  ref,
  threads,
  call = sys.call(sys.parent())
) {
  if (nrow(x) == 0) {
    return(via_xgboost(empty_dmatrix(x), call))
  }
  if (bins > 0 && inherits(x, "dgCMatrix")) {
    x <- methods::as(x, "RsparseMatrix")
  }
  features <- plain_features(x, missing)
  args <- c(
    list(features$x, missing = features$missing, nthread = threads),
    list(feature_names = texts$feature_name, feature_types = texts$feature_type),
    lapply(fields, function(field) xgb_plain(field) + 0),
    if (bins > 0) list(max_bin = bins, ref = ref)
  )
  via_xgboost(
    do.call(if (bins > 0) xgboost::xgb.QuantileDMatrix else xgboost::xgb.DMatrix, args),
    call
  )
}

# From R 4.5 an empty vector's address is odd, and the R package refuses it.
empty_dmatrix <- function(x) {
  rows <- matrix(0, 2, ncol(x), dimnames = list(NULL, colnames(x)))
  xgboost::xgb.slice.DMatrix(xgboost::xgb.DMatrix(rows, nthread = 1), integer())
}

# A copy of the field `x`, which a later `out =` on `x` does not change.
xgb_detached <- function(x) {
  if (is.mx.ndarray(x)) mx.nd.copyto(x, ctx(x)) else x
}

is_dmatrix <- function(x) {
  inherits(x, c("xgb.DMatrix", "mxnd_DMatrix"))
}

# The R package crashes on a DMatrix that was saved and read back.
check_dmatrices <- function(all, arg, call = sys.call(sys.parent())) {
  for (x in Filter(is_dmatrix, all)) {
    if (!ffi_xgb_is_live(dmatrix_handle(x))) {
      problem <- "is a DMatrix that was freed, or saved and read back. Make it again."
      abort("argument", paste0("`", arg, "` ", problem), arg, call)
    }
  }
}

dmatrix_handle <- function(x) {
  if (inherits(x, "mxnd_DMatrix")) x$handle else x
}

#' @export
dim.mxnd_DMatrix <- function(x) {
  x$dims
}

#' @export
dimnames.mxnd_DMatrix <- function(x) {
  list(NULL, x$info$feature_name)
}

#' @exportS3Method xgboost::getinfo
getinfo.mxnd_DMatrix <- function(object, name) {
  object$info[[as_choice(name, c(xgb_field_names, "feature_name", "feature_type"), "name")]]
}

#' @export
print.mxnd_DMatrix <- function(x, ...) {
  where <- format(xgb_context(x$route))
  cat("<mxnd_DMatrix ", paste(dim(x), collapse = " x "), " on ", where, ">\n", sep = "")
  invisible(x)
}

xgb_context <- function(route) {
  if (route$gpu < 0) mx.cpu() else mx.gpu(route$gpu)
}
