# Methods for packages that do not find an NDArray by the rest of its class, because they look at
# the first name alone. Each gives that package the plain values. None of the packages is needed:
# the methods are registered when it loads.

# vctrs, and so tibble, dplyr and ggplot2. Their results are plain, as they are for a data frame of
# plain columns, so work on many small groups costs no more than it would then.

#' @exportS3Method vctrs::vec_proxy
vec_proxy.MXNDArray <- function(x, ...) {
  # vctrs often wants only the size, so no value is read here. The result is a new array, so a later
  # `out =` on `x` does not change it.
  if (is_foreign(x)) {
    unclass(x)
  } else {
    unclass(if (length(dim(x)) == 1) shaped(x, NULL, names(x)) else x[])
  }
}

#' @exportS3Method vctrs::vec_restore
vec_restore.MXNDArray <- function(x, to, ...) {
  plain(x)
}

#' @exportS3Method vctrs::vec_ptype
vec_ptype.MXNDArray <- function(x, ...) {
  prototype(x)
}

#' @exportS3Method vctrs::vec_ptype_abbr
vec_ptype_abbr.MXNDArray <- function(x, ...) {
  vctrs::vec_ptype_abbr(vector(typeof(x)))
}

# An empty plain vector of the type and shape of `x`, for which no value is read.
prototype <- function(x) {
  if (!inherits(x, "MXNDArray")) {
    x
  } else if (length(dim(x)) > 1) {
    array(
      vector(typeof(x)),
      c(0, dim(x)[-1]),
      if (!is.null(dimnames(x))) c(list(NULL), dimnames(x)[-1])
    )
  } else {
    vector(typeof(x))
  }
}

# Whether vctrs is casting `x` as a subscript. It casts any subscript with a class to logical if the
# two have a common type, and then goes by the type that it gets. Positions must stay positions, so
# that cast has to be told from the others.
is_vctrs_subscript <- function(x) {
  has_it <- function(frame) {
    identical(parent.env(frame), asNamespace("vctrs")) &&
      exists("i", frame, inherits = FALSE) &&
      identical(frame$i, x)
  }
  # Between the function that was given the subscript and our method, vctrs may have one frame.
  any(vapply(utils::tail(as.list(sys.frames())[seq_len(sys.parent() - 1)], 2), has_it, NA))
}

register_vctrs <- function(...) {
  common_type <- function(x, y, ...) vctrs::vec_ptype2(prototype(x), prototype(y), ...)
  convert <- function(x, to, ...) {
    values <- without_lone_dim(x)
    to <- if (is.numeric(x) && is_vctrs_subscript(x)) integer() else prototype(to)
    vctrs::vec_cast(values, to, ...)
  }
  others <- c("logical", "integer", "double", "complex", "character", "integer64", "MXNDArray")
  for (pair in union(paste0("MXNDArray.", others), paste0(others, ".MXNDArray"))) {
    registerS3method("vec_ptype2", pair, common_type, asNamespace("vctrs"))
    registerS3method("vec_cast", pair, convert, asNamespace("vctrs"))
  }
}

# These have a method for "logical", which is not in the class of a logical NDArray.

#' @exportS3Method ggplot2::scale_type
scale_type.MXNDArray <- function(x) {
  ggplot2::scale_type(vector(typeof(x)))
}

#' @exportS3Method scales::rescale
rescale.MXNDArray <- function(x, ...) {
  scales::rescale(fallback(x), ...)
}

#' @exportS3Method scales::rescale_mid
rescale_mid.MXNDArray <- function(x, ...) {
  scales::rescale_mid(fallback(x), ...)
}

is_int64 <- function(x) {
  is.mx.ndarray(x) && mx.nd.dtype(x) == "int64"
}

register_jsonlite <- function(...) {
  generic <- methods::getGeneric("asJSON", where = asNamespace("jsonlite"))
  method <- function(x, ...) {
    written <- as_written(x)
    generic(if (length(dim(x)) == 1) c(written) else written, ...)
  }
  setMethod(generic, "MXNDArray", method, where = late_methods())
}

# A home for S4 methods that are set after our namespace has been sealed.
late_methods <- function() {
  list2env(list(.packageName = "mxnd"), parent = asNamespace("mxnd"))
}

# Calls `register` now if the package is loaded, and whenever it loads from now on.
when_loaded <- function(package, register) {
  setHook(packageEvent(package, "onLoad"), register)
  if (isNamespaceLoaded(package)) {
    register()
  }
}

forget_hook <- function(package, register) {
  event <- packageEvent(package, "onLoad")
  setHook(event, Filter(function(hook) !identical(hook, register), getHook(event)), "replace")
}

registrations <- function() {
  list(
    vctrs = register_vctrs,
    jsonlite = register_jsonlite,
    Matrix = register_matrix,
    bit64 = register_bit64
  )
}

# Attached after mxnd, bit64 hides some of our masks with S3 generics of its own.
register_bit64 <- function(...) {
  bit64 <- asNamespace("bit64")
  for (name in intersect(names(mask_arguments), getNamespaceExports(bit64))) {
    if (isTRUE(utils::isS3stdGeneric(bit64[[name]]))) {
      registerS3method(name, "MXNDArray", passing_to(name), bit64)
    }
  }
}

passing_to <- function(name) {
  force(name)
  function(...) get(name)(...)
}
