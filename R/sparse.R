#' Count, drop and restore missing values
#'
#' These functions treat gaps in a matrix as XGBoost does. A value is *present* unless it is `NA`,
#' `NaN` or equal to `missing`, and a sparse matrix stores only the values that are present. So
#' zeros are stored too. Pass `missing = 0` to leave them out, as the Matrix package does.
#'
#' @param x A matrix, as an NDArray or a plain R value. For `mx.nd.from.sparse()`, a sparse matrix
#'   of the Matrix package, or a data frame of rows, columns and values in which no place repeats.
#' @param missing The number that marks a gap.
#' @param format `"csc"` for Matrix's `dgCMatrix`, `"csr"` for its `dgRMatrix`, or `"triplet"` for
#'   a data frame of `row`, `column` and `value`, counted from 1 and ordered by column.
#' @param dim The dims, for triplets. The default is what `mx.nd.to.sparse()` noted on them, or else
#'   the least that holds them.
#' @inheritParams mx.nd.array
#' @returns `mx.nd.row.counts()` gives an int32 NDArray with the number present in each row, from
#'   one fused pass. `mx.nd.to.sparse()` works on the device of `x`, and brings only the present
#'   values to the host. `mx.nd.from.sparse()` gives an NDArray with `missing` in the gaps.
#' @examples
#' x <- mx.nd.array(matrix(c(1, NA, 0, 4, 5, NaN), 2))
#' mx.nd.row.counts(x, missing = 0)
#' triplets <- mx.nd.to.sparse(x, "triplet")
#' triplets
#' mx.nd.from.sparse(triplets)
#' @export
mx.nd.row.counts <- function(x, missing = NA) {
  x <- as_table(x)
  missing <- stored_missing(missing, x)
  names <- dimnames(x)[1]
  unwrap(ffi_row_counts(x, missing, if (length(names[[1]]) > 0) names))
}

#' @rdname mx.nd.row.counts
#' @export
mx.nd.to.sparse <- function(x, format = "csc", missing = NA) {
  x <- as_table(x)
  format <- as_choice(format, c("csc", "csr", "triplet"), "format")
  lines <- bare(if (format == "csr") t(x) else x)
  present <- is_present(lines, missing)
  counts <- values(reduce(present, "sum", 1, na.rm = TRUE))
  if (sum(counts) > .Machine$integer.max) {
    abort("shape", "`x` has more values than a sparse matrix can hold, 2^31 - 1.", "x")
  }
  positions <- which(present)
  inner <- as.integer(values((positions - 1L) %% nrow(lines)))
  stored <- values(at(lines, positions))
  if (format == "triplet") {
    triplets <- data.frame(row = inner + 1L, column = rep(seq_len(ncol(x)), counts), value = stored)
    return(structure(triplets, matrix = list(dim = dim(x), dimnames = dimnames(x))))
  }
  need_package("Matrix")
  slots <- list(inner, as.integer(c(0, cumsum(counts))), as.double(stored), dim(x))
  names(slots) <- c(if (format == "csr") "j" else "i", "p", "x", "Dim")
  slots$Dimnames <- dimnames(x)
  class <- methods::getClass(c(csc = "dgCMatrix", csr = "dgRMatrix")[[format]], where = "Matrix")
  do.call(methods::new, c(class, slots))
}

#' @rdname mx.nd.row.counts
#' @export
mx.nd.from.sparse <- function(x, missing = NA, dim = NULL, ctx = NULL, dtype = "float32") {
  missing <- as_missing(missing)
  if (inherits(x, "sparseMatrix")) {
    noted <- list(dim = base::dim(x), dimnames = if (any(lengths(dimnames(x)) > 0)) dimnames(x))
    x <- general_csc(x)
    x <- list(x@i + 1L, rep(seq_len(ncol(x)), diff(x@p)), x@x)
  } else if (is.data.frame(x) && length(x) == 3 && all(vapply(x, is_numbers, NA))) {
    noted <- attr(x, "matrix")
  } else {
    abort("argument", "`x` must be a sparse matrix, or a data frame of three numeric columns.", "x")
  }
  dims <- or_else(dim, or_else(noted$dim, c(max(x[[1]], 0), max(x[[2]], 0))))
  positions <- triplet_positions(x[[1]], x[[2]], dims)
  result <- mx.nd.full(dims, missing, ctx, dtype)
  result[positions] <- as.mx.ndarray(x[[3]], or_else(ctx, mx.ctx.default()), mx.nd.dtype(result))
  shaped(result, dims, if (is.null(dim)) noted$dimnames)
}

triplet_positions <- function(rows, columns, dims, call = sys.call(sys.parent())) {
  if (!is.numeric(dims) || length(dims) != 2) {
    abort("shape", "`dim` must be two extents.", "dim", call)
  }
  inside <- function(index, extent) index >= 1 & index <= extent & index == floor(index)
  wrong <- match(FALSE, (inside(rows, dims[[1]]) & inside(columns, dims[[2]])) %in% TRUE, 0)
  positions <- rows + (columns - 1) * as.double(dims[[1]])
  repeated <- if (wrong == 0 && is.unsorted(positions, strictly = TRUE)) anyDuplicated(positions)
  if (wrong > 0 || isTRUE(repeated > 0)) {
    k <- max(wrong, repeated)
    problem <- if (wrong > 0) paste("is no place in dims", toString(dims)) else "comes twice"
    message <- sprintf("`x` has row %s and column %s, which %s.", rows[[k]], columns[[k]], problem)
    abort("index", message, "x", call)
  }
  positions
}

general_csc <- function(x) {
  methods::as(methods::as(methods::as(x, "dMatrix"), "generalMatrix"), "CsparseMatrix")
}

# `x` as an NDArray of rank 2. A vector is one column.
as_table <- function(x, call = sys.call(sys.parent())) {
  x <- as_operand(x, call)
  check_table(x, call)
  if (is.matrix(x)) x else shaped(x, c(length(x), 1), if (!is.null(names(x))) list(names(x), NULL))
}

check_table <- function(x, call) {
  if (length(dim(x)) > 2) {
    message <- paste0("`x` must be a matrix, but has dims ", paste(dim(x), collapse = " x "), ".")
    abort("shape", message, "x", call)
  }
}

as_missing <- function(missing, call = sys.call(sys.parent())) {
  if (!is_numbers(missing) || length(missing) != 1) {
    abort("argument", "`missing` must be one number, or NA.", "missing", call)
  }
  as.double(missing)
}

# `missing` as the type of `x` stores it: in float16, -9999 is -10000.
stored_missing <- function(missing, x, call = sys.call(sys.parent())) {
  missing <- as_missing(missing, call)
  # Every float type holds the small whole numbers that are the usual markers.
  if (is.na(missing) || !is_narrow(x) || missing %in% -256:256) {
    return(missing)
  }
  # A marker that overflows the type did so in the array too, and the user was warned then.
  suppressWarnings(as.double(as.mx.ndarray(missing, mx.cpu(), mx.nd.dtype(x))))
}

# TRUE where a value is present, and otherwise FALSE or NA.
is_present <- function(x, missing, call = sys.call(sys.parent())) {
  missing <- stored_missing(missing, x, call)
  if (is.na(missing)) !is.na(x) else x != missing
}
