# Arrow's arrays and tables, and through them Parquet files. ?"mxnd-sharing" describes them.

from_arrow <- function(x, arg, call) {
  if (inherits(x, "ArrowTabular")) {
    column <- function(values, name) {
      withCallingHandlers(from_arrow(values, arg, call), mxnd_error = function(cnd) {
        cnd$message <- paste0("In column ", encodeString(name, quote = "\""), ": ", cnd$message)
        stop(cnd)
      })
    }
    columns <- Map(column, via_base(x$columns, "argument", arg, call), names(x))
    return(bound_columns(columns, names(x), call))
  }
  slot <- ffi_arrow_slot()
  export <- function() {
    one <- inherits(x, "ChunkedArray") && x$num_chunks == 1
    values <- if (one) x$chunk(0) else arrow::as_arrow_array(x)
    values$export_to_c(slot$data, slot$schema)
  }
  via_base(export(), "argument", arg, call)
  unwrap(ffi_from_arrow(slot$slot), call)
}

# As in as.matrix() of a data frame, the columns of a matrix among `columns` are numbered.
bound_columns <- function(columns, names, call) {
  if (!any(vapply(columns, is.matrix, NA))) {
    return(`colnames<-`(unwrap(ffi_columns(columns), call), names))
  }
  numbered <- function(own, name) {
    if (is.matrix(own)) sprintf("%s.%d", name, seq_len(ncol(own))) else name
  }
  whole <- if (length(columns) == 1) columns[[1]] else do.call(cbind, unname(columns))
  `colnames<-`(whole, unlist(Map(numbered, columns, names), use.names = FALSE))
}

# Whether `x` goes to Arrow as a list with an element for each row. A matrix of one column, such as
# `x %*% b`, does not by default, since it is nearly always meant as a vector.
has_rows <- function(x, type = NULL) {
  is_list <- inherits(type, c("FixedSizeListType", "ListType", "LargeListType"))
  is.mx.ndarray(x) && is.matrix(x) && (is_list || (is.null(type) && ncol(x) != 1))
}

#' @exportS3Method arrow::infer_type
infer_type.MXNDArray <- function(x, ...) {
  if (has_rows(x)) {
    as_arrow_array.MXNDArray(x[0, , drop = FALSE])$type
  } else if (is_int64(x)) {
    arrow::int64()
  } else {
    arrow::infer_type(vector(typeof(x)))
  }
}

#' @exportS3Method arrow::as_arrow_array
as_arrow_array.MXNDArray <- function(x, ..., type = NULL) {
  if (!has_rows(x, type)) {
    column <- if (is_int64(x)) bit64::as.integer64(shaped(x)) else values(x)
    return(arrow::as_arrow_array(column, type = type))
  }
  slot <- ffi_arrow_slot()
  unwrap(ffi_rows_to_arrow(x, slot$slot))
  rows <- arrow::Array$import_from_c(slot$data, slot$schema)
  if (is.null(type) || rows$type$Equals(type)) rows else rows$cast(type)
}
