# The Matrix package dispatches with S4, which takes an NDArray for neither a matrix nor a vector.
# These methods hand it the plain values. Each takes some milliseconds to set, so there is one only
# where Matrix has no method for "ANY" that gives the right answer.

matrix_signatures <- function() {
  one <- "MXNDArray"
  either <- list(c("Matrix", one), c(one, "Matrix"))
  unary <- c(
    "band", "tril", "triu", "forceSymmetric", "symmpart", "skewpart", "isDiagonal", "isTriangular",
    "pack", "unpack", "expm", "lu", "Schur", "Cholesky", "BunchKaufman"
  )
  fits <- c("qr.coef", "qr.fitted", "qr.resid", "qr.qy", "qr.qty")
  c(
    sapply(unary, function(name) list(one), simplify = FALSE),
    sapply(fits, function(name) list(c("sparseQR", one)), simplify = FALSE),
    list(
      Ops = c(either, list(c("sparseVector", one), c(one, "sparseVector"))),
      Logic = either,
      kronecker = either,
      all.equal = either,
      solve = c(either, list(c("MatrixFactorization", one)))
    )
  )
}

# The classes that Matrix's manual tells users to convert to, and the usual concrete ones.
matrix_targets <- c(
  paste0(c("", "d", "l", "n", "dense", "sparse", "Csparse", "Rsparse", "Tsparse"), "Matrix"),
  paste0(c("general", "symmetric", "triangular", "diagonal", "packed", "unpacked"), "Matrix"),
  paste0(c("dge", "dgC", "dgR", "dgT"), "Matrix")
)

register_matrix <- function(...) {
  matrix <- the$matrix <- asNamespace("Matrix")
  where <- late_methods()
  signatures <- matrix_signatures()
  for (name in names(signatures)) {
    generic <- methods::getGeneric(name, where = matrix)
    # Older versions lack some of these.
    for (signature in if (!is.null(generic)) signatures[[name]]) {
      setMethod(generic, signature, on_plain_values(generic, signature), where = where)
    }
  }
  for (target in matrix_targets) {
    class <- methods::getClass(target, where = matrix)@className
    methods::setAs("MXNDArray", class, converting_to(class), where = where)
  }
  for (signature in list(c("Matrix", "MXNDArray"), c("Matrix", "ANY", "MXNDArray"))) {
    setMethod("[", signature, extract_from_matrix, where = where)
    setMethod("[<-", signature, assign_in_matrix, where = where)
  }
  setMethod("[", c("Matrix", "MXNDArray", "MXNDArray"), extract_from_matrix, where = where)
  for (i in c("ANY", "MXNDArray")) {
    for (j in c("ANY", "MXNDArray")) {
      setMethod("[<-", c("Matrix", i, j, "MXNDArray"), assign_in_matrix, where = where)
    }
  }
  setMethod("[<-", c("Matrix", "MXNDArray", "MXNDArray"), assign_in_matrix, where = where)
  registerS3method("length", "MXNDArray", length_for_matrix, baseenv())
}

# A method that calls its generic again, with plain values where `signature` has an NDArray.
on_plain_values <- function(generic, signature) {
  arguments <- lapply(generic@signature[base::which(signature == "MXNDArray")], as.name)
  steps <- lapply(arguments, function(name) bquote(.(name) <- without_lone_dim(.(name))))
  body <- as.call(c(as.name("{"), steps, quote(methods::callGeneric())))
  # callGeneric() looks the generic up by name.
  home <- list2env(stats::setNames(list(generic), generic@generic), parent = asNamespace("mxnd"))
  as.function(c(formals(generic), body), home)
}

converting_to <- function(class) {
  force(class)
  function(from) methods::as(without_lone_dim(from), class)
}

without_lone_dim <- function(x) {
  if (is_traced(x)) plain(x) else if (inherits(x, "MXNDArray")) as.array(x) else x
}

extract_from_matrix <- function(x, i, j, ..., drop = TRUE) {
  subscripts <- matrix_subscripts(i, j, nargs() - 1 - !missing(drop))
  if (missing(drop)) call_with(`[`, x, subscripts) else call_with(`[`, x, subscripts, drop = drop)
}

assign_in_matrix <- function(x, i, j, ..., value) {
  call_with(`[<-`, x, matrix_subscripts(i, j, nargs() - 2), value = without_lone_dim(value))
}

matrix_subscripts <- function(i, j, count) {
  first <- if (missing(i)) everything else without_lone_dim(i)
  list(first, if (missing(j)) everything else without_lone_dim(j))[seq_len(min(count, 2))]
}

# Diagonal() and some other constructors of Matrix are not generic, and refuse any vector with a
# class. But they first ask for its length, so this method sets their variable to the plain values.
length_for_matrix <- function(x) {
  if (identical(parent.env(parent.frame()), the$matrix)) {
    name <- sys.call()[[2]]
    frame <- frame_with(name, parent.frame())
    if (!is.null(frame)) {
      frame[[as.character(name)]] <- without_lone_dim(x)
    }
  }
  .Call(wrap__ffi_length, x)
}
