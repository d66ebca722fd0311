# The table of native functions, which are those that mxnd computes itself. This file also makes the
# masks, our versions of base R's functions that are not generic, and lets them share the search
# path with other packages.

with_arguments <- function(count, ...) {
  stats::setNames(rep(count, length(c(...))), c(...))
}

dpq <- function(names, prefixes = c("d", "p", "q")) {
  c(outer(prefixes, names, paste0))
}

# Every native function, by topic. Its number says how many leading arguments are checked: mxnd
# takes the call if any of those is an NDArray. Zero means that R dispatches to our method by
# itself. Every other function is masked, by an S4 generic if there is a `native_<name>()` to be its
# method, and otherwise by a function that is written by hand.
natives <- list(
  "Elementwise" = c(
    with_arguments(0, "Ops", "Math", "lfactorial", "is.na", "is.nan", "is.finite", "is.infinite"),
    ifelse = 1, pmin = Inf, pmax = Inf, atan2 = 2, lchoose = 2, lbeta = 2, sweep = 1, outer = 2
  ),
  "Summaries" = c(
    with_arguments(0, "Summary", "mean", "weighted.mean", "anyNA", "diff", "scale"),
    with_arguments(1, "sd", "var", "rowSums", "colSums", "rowMeans", "colMeans", "apply"),
    sapply = 1,
    all.equal = 2
  ),
  "Subscripts and shapes" = c(
    with_arguments(0, "[", "[[", "[<-", "[[<-", "t", "aperm", "c", "cbind", "rbind", "rep", "rev"),
    with_arguments(0, "head", "tail", "dim<-", "dimnames<-", "names<-", "rep_len"),
    with_arguments(1, "which", "drop", "matrix", "array", "diag", "row", "col", "upper.tri"),
    with_arguments(1, "lower.tri", "embed"),
    "diag<-" = 2, replace = 3
  ),
  "Order statistics" = c(
    with_arguments(0, "sort", "median", "quantile", "mad"),
    with_arguments(1, "IQR", "rank", "ecdf", "which.max", "which.min", "max.col"),
    p.adjust = 1, order = Inf
  ),
  "Groups and bins" = c(
    with_arguments(0, "rowsum", "cut", "hist"),
    with_arguments(1, "tapply", "ave", "tabulate"),
    with_arguments(2, "findInterval", "match", "%in%"),
    table = Inf
  ),
  "Distributions" = c(
    with_arguments(2, dpq("exp"), dpq("pois", c("d", "p"))),
    with_arguments(3, dpq(c("norm", "logis", "unif", "cauchy", "lnorm", "weibull"))),
    with_arguments(3, dpq(c("binom", "chisq", "t"), c("d", "p"))),
    with_arguments(4, dpq(c("nbinom", "gamma", "beta"), c("d", "p")))
  ),
  "Linear algebra" = c(
    with_arguments(0, "%*%", "crossprod", "tcrossprod", "chol", "qr", "determinant", "det"),
    prcomp = 0,
    with_arguments(1, "dist", "chol2inv", "svd", "eigen", "norm"),
    with_arguments(2, "cor", "cov", "solve", "backsolve", "forwardsolve", "kronecker"),
    with_arguments(2, "qr.coef", "qr.qy", "qr.qty", "qr.fitted", "qr.resid", "qr.solve"),
    mahalanobis = 3
  ),
  "Signals" = c(fft = 1, mvfft = 1, filter = 2, convolve = 2)
)

mask_arguments <- Filter(function(count) count > 0, unlist(unname(natives)))

# The function that is the method of the mask `name`, or NULL.
native_method <- function(name) {
  get0(paste0("native_", name), topenv(), inherits = FALSE)
}

made_masks <- function() {
  Filter(function(name) !is.null(native_method(name)), names(mask_arguments))
}

# S4 dispatches on the first argument alone. If only a later one is an NDArray, the generic puts the
# first in a list of this class, and the method for the class takes it out.
beside <- function(x) {
  `class<-`(list(x), "mxnd_beside")
}

# Whether the first argument `x` needs beside(). An S4 object is left to its own methods.
is_boxed <- function(x) {
  !isS4(x) && !inherits(x, c("MXNDArray", "mxnd_beside"))
}

# Runs when the package is installed, once all the native functions have been defined.
make_masks <- function(where) {
  methods::setOldClass("mxnd_beside", where = where)
  for (name in made_masks()) {
    method <- native_method(name)
    # The arguments differ between versions of R, and some generics have more than their function.
    usual <- formals(methods::implicitGeneric(name, where))
    if (!identical(names(formals(method)), names(usual))) {
      formals(method) <- usual
    }
    methods::setMethod(name, "MXNDArray", method, where = where)
    if (mask_arguments[[name]] > 1) {
      first <- as.name(names(formals(method))[[1]])
      body(method) <- call("{", bquote(.(first) <- .(first)[[1]]), body(method))
      methods::setMethod(name, "mxnd_beside", method, where = where)
    }
  }
  # S4 has its own method for a missing `type`, which would match as closely as ours.
  methods::setMethod("norm", c("MXNDArray", "missing"), native_norm, where = where)
}

# The lines of NAMESPACE and of the help page that go with those methods.
mask_exports <- function() {
  sprintf("exportMethods(\"%s\")", made_masks())
}

mask_aliases <- function() {
  names <- made_masks()
  signatures <- c(
    paste0(names, ",MXNDArray"),
    paste0(names[mask_arguments[names] > 1], ",mxnd_beside"),
    paste0("norm,MXNDArray,", c("ANY", "missing"))
  )
  sprintf("\\alias{%s-method}", signatures)
}

# The table in ?MXNDArray, in Markdown. A help page cannot wrap a cell, so a topic has several rows.
natives_as_table <- function() {
  rows <- Map(
    function(topic, names) {
      lines <- strwrap(toString(paste0("`", names, "`")), 70)
      sprintf("| %s | %s |", c(topic, character(length(lines) - 1)), lines)
    },
    names(natives),
    lapply(natives, names)
  )
  paste(c("| | |", "| --- | --- |", unlist(rows)), collapse = "\n")
}

# A copy of the S4 `generic` that checks its leading arguments for an NDArray before it dispatches.
# Evaluating them first also keeps the class of an error in one, which S4 would replace with an
# error of its own.
looking_first <- function(generic) {
  name <- generic@generic
  arguments <- lapply(setdiff(names(formals(generic)), "...")[1:mask_arguments[[name]]], as.name)
  first <- arguments[[1]]
  redirect <- if (!is.null(native_method(name))) {
    bquote(if (!missing(.(first)) && .(is_boxed)(.(first))) .(first) <- .(beside)(.(first)))
  }
  look <- function(x) {
    bquote(if (!missing(.(x)) && is.object(.(x)) && inherits(.(x), "MXNDArray")) .(redirect))
  }
  steps <- c(bquote(if (!missing(.(first))) .(first)), lapply(arguments[-1], look), body(generic))
  body <- as.call(c(as.name("{"), steps))
  looking <- as.function(c(formals(generic), body), environment(generic))
  attributes(looking) <- attributes(generic)
  asS4(looking)
}

# Hands the call of the native function that calls this to base R's `fun`, with plain values for the
# arguments that were given. With `array`, the result becomes an NDArray in the context of the first
# NDArray among them. Call this before changing any argument.
by_base <- function(fun, array = FALSE, narrow = TRUE, kind = "argument") {
  frame <- parent.frame()
  call <- sys.call(sys.parent())
  formals <- names(formals(sys.function(sys.parent())))
  is_given <- function(name) !eval(call("missing", as.name(name)), frame)
  names <- Filter(is_given, setdiff(formals, "..."))
  given <- c(mget(names, frame), if ("..." %in% formals) eval(quote(list(...)), frame))
  # The reads of traced values are noted only after `fun` succeeds. An error loses no gradient, and
  # the traced function may be waiting to catch it.
  traced <- Filter(is_traced, given)
  values <- lapply(given, function(x) fallback(without_gradient(x), call))
  # Named arguments are passed as symbols, since some functions record or deparse their call.
  args <- lapply(values, function(value) if (is.language(value)) enquote(value) else value)
  args[seq_along(names)] <- lapply(names, as.name)
  result <- withCallingHandlers(
    via_base(eval(as.call(c(quote(.fun), args)), c(values, .fun = fun)), kind, call = call),
    warning = function(cnd) {
      cnd$call <- call
      warning(cnd)
      tryInvokeRestart("muffleWarning")
    }
  )
  for (x in traced) {
    unwrap(ffi_note_read(x, TRUE), call)
  }
  ours <- if (array) Find(function(x) inherits(x, "MXNDArray"), given)
  if (is.null(ours)) result else like(result, ours, call, narrow)
}

# A mask hides any function of the same name in a package that was attached earlier, such as bit64's
# colSums(). This makes the mask pass other data on to that function, unless it is from base or
# stats, or shares its S4 methods with ours.
share_masks <- function(attached) {
  for (name in intersect(names(mask_arguments), names(attached))) {
    ours <- attached[[name]]
    hidden <- get0(name, parent.env(attached), mode = "function", ifnotfound = ours)
    home <- if (isS4(hidden) && isS4(ours)) hidden@package else environmentName(environment(hidden))
    if (!identical(hidden, ours) && !home %in% c("base", "stats")) {
      attached[[name]] <- passing_on(name, ours, attached)
    }
  }
}

passing_on <- function(name, ours, attached) {
  count <- mask_arguments[[name]]
  force(ours)
  mask <- function(...) {
    # An array of ours beside an object of some other class is for that class to handle.
    is_ours <- FALSE
    for (k in seq_len(min(count, ...length()))) {
      if (is.object(...elt(k))) {
        is_ours <- inherits(...elt(k), "MXNDArray")
        if (!is_ours) break
      }
    }
    if (is_ours) ours(...) else get0(name, parent.env(attached), "function", ifnotfound = ours)(...)
  }
  structure(mask, mxnd_mask = ours)
}
