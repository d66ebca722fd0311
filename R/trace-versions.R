# The versions of base R's functions that traced code calls.
#
# R dispatches most functions on their first argument alone, so `c(1, x)` or `m[1] <- x` would read
# a traced `x`. These versions make a proxy of the plain argument, and our methods do the rest. Most
# functions here make a version from `usual`, the function that the code would otherwise have found.

has_ours <- function(values) {
  for (value in values) {
    if (is_ours(value)) {
      return(TRUE)
    }
  }
  FALSE
}

# Makes the version of a function that should dispatch on any of its arguments.
on_any_argument <- function(usual) {
  function(...) {
    args <- list(...)
    first <- Position(Negate(is.null), args, nomatch = 0)
    if (first == 0 || is.object(args[[first]]) && first == 1 || !has_ours(args)) {
      return(usual(...))
    }
    args <- args[first:length(args)]
    args[[1]] <- as_proxy(args[[1]])
    call_with_arguments(usual, args)
  }
}

# Evaluates `call` again in `frame`, with `usual` as its function and `x` already evaluated. Methods
# of other classes may look at the expressions of their subscripts, or at the calling frame.
as_called <- function(usual, x, call, frame, ...) {
  call[[1]] <- usual
  call[[2]] <- enquote(x)
  if (...length() > 0) {
    call$value <- enquote(..1)
  }
  eval(call, frame)
}

any_traced <- function(subscripts) {
  any(vapply(subscripts, is_traced, NA))
}

extracting <- function(usual) {
  function(x, ...) {
    if (is.object(x) && !is_ours(x)) {
      return(as_called(usual, x, sys.call(), parent.frame()))
    }
    is_lifted <- !is.object(x) && is_numbers(x) && any_traced(subscripts_of(...))
    usual(if (is_lifted) as_proxy(x) else x, ...)
  }
}

assigning <- function(usual) {
  function(x, ..., value) {
    if (missing(value)) {
      return(usual(x, ...))
    }
    if (is.object(x) && !is_ours(x)) {
      return(as_called(usual, x, sys.call(), parent.frame(), value))
    }
    if (is.null(x) && is_ours(value) && identical(usual, `[<-`)) {
      x <- logical()
    }
    if (!is.object(x) && is_numbers(x) && (is_ours(value) || any_traced(subscripts_of(...)))) {
      x <- as_proxy(x)
    }
    usual(x, ..., value = value)
  }
}

# Makes the version of a function such as print(), which may read traced values because it only
# displays them and returns nothing that could carry a gradient.
showing <- function(usual) {
  function(...) {
    # Force the caller's promises while reads are still noted, since it may use their values again.
    frame <- parent.frame()
    code <- substitute(list(...))
    for (name in intersect(all.vars(code), names(frame))) {
      try(get(name, frame), silent = TRUE)
    }
    if (any(c("<-", "<<-", "...") %in% all.names(code))) {
      force_all(...)
    }
    unwatched(usual(...))
  }
}

is_proxy <- function(x) {
  is_ours(x) && !is_foreign(x) && unwrap(ffi_trace_state(x))[[2]]
}

# Makes the version of a function such as class(), which asks what kind of object it is given. A
# proxy must answer as a plain value does.
asking <- function(usual) {
  function(x, ...) {
    usual(if (is_proxy(x)) blank_like(x) else x, ...)
  }
}

# A plain vector of zeros with the type, length and attributes of `x`, apart from its class.
blank_like <- function(x) {
  `attributes<-`(vector(typeof(x), length(x)), attributes(unclass(x)))
}

traced_unlist <- function(usual) {
  function(x, recursive = TRUE, use.names = TRUE) {
    leaves <- if (typeof(x) == "list") leaves_of(x, recursive)
    if (
      !has_ours(leaves) || !all(vapply(leaves, function(own) is.null(own) || is_numbers(own), NA))
    ) {
      return(usual(x, recursive, use.names))
    }
    model <- function(own) {
      if (typeof(own) == "list") {
        map_list(own, model)
      } else {
        stand_in(list(names = names(own)), length(own))
      }
    }
    parts <- lapply(unname(leaves[lengths(leaves) > 0]), function(own) {
      if (is.object(own)) shaped(own) else as.vector(own)
    })
    joined <- do.call(c, c(list(as_proxy(logical())), parts))
    plain_or_proxy(shaped(joined, NULL, if (use.names) names(usual(model(x), recursive))))
  }
}

# The elements of the list `x` that are not lists, to any depth if it is to be `recursive`.
leaves_of <- function(x, recursive = TRUE) {
  inner <- function(own) if (recursive && typeof(own) == "list") leaves_of(own) else list(own)
  do.call(c, c(list(list()), lapply(unname(unclass(x)), inner)))
}

# The arguments below are named by base R.
# nolint start: object_name_linter.

traced_vapply <- function(usual) {
  function(X, FUN, FUN.VALUE, ..., USE.NAMES = TRUE) {
    results <- lapply(X, match.fun(FUN), ...)
    if (USE.NAMES && is.character(X) && is.null(names(X))) {
      names(results) <- X
    }
    if (!has_ours(results)) {
      return(usual(results, identity, FUN.VALUE, USE.NAMES = USE.NAMES))
    }
    # Base R checks the results and works out the attributes, for which it does not need the values.
    form <- usual(lapply(results, blank_like), identity, FUN.VALUE, USE.NAMES = USE.NAMES)
    joined <- traced_unlist(unlist)(results, use.names = FALSE)
    unwrap(ffi_relabel(if (is.double(form)) joined + 0 else joined, form))
  }
}

# nolint end

traced_ifelse <- function(usual) {
  function(test, yes, no) {
    if (is.object(test) || !is.logical(test)) {
      return(usual(test, yes, no))
    }
    taken <- list(if (any(test, na.rm = TRUE)) yes, if (!all(test, na.rm = TRUE)) no)
    if (has_ours(taken)) native_ifelse(as_proxy(test), yes, no) else usual(test, yes, no)
  }
}

# A traced dist() has the class "dist" and not ours, so no method of ours would see its values.
traced_as_matrix <- function(usual) {
  function(x, ...) {
    distances <- if (inherits(x, "dist")) `class<-`(x, "MXNDArray")
    if (is.null(distances) || !is_traced(distances)) {
      return(usual(x, ...))
    }
    places <- usual(`attributes<-`(seq_along(x) + 1, attributes(x)))
    at(c(as_proxy(0), shaped(distances)), pmax(c(places), 1), dim(places), dimnames(places))
  }
}

traced_cov2cor <- function(usual) {
  function(V) { # nolint: object_name_linter.
    if (!is_traced(V) || !is_square(V) || !isTRUE(all(diag(V) > 0))) {
      return(usual(V))
    }
    scales <- sqrt(1 / diag(V, names = FALSE))
    `diag<-`(sweep(scales * V, 2, scales, "*"), 1)
  }
}

traced_identical <- function(usual) {
  function(x, y, ...) {
    usual(if (is_proxy(x)) plain(x) else x, if (is_proxy(y)) plain(y) else y, ...)
  }
}

traced_namespace <- function(usual) {
  function(pkg, name) {
    version_of(getExportedValue(as.character(substitute(pkg)), as.character(substitute(name))))
  }
}

# Base R's own code for these works on traced values once it sees our versions.
in_our_scope <- function(usual) {
  `environment<-`(unmasked_in_base(usual), base_scope())
}

unmasked_in_base <- function(fun) {
  if (identical(unmasked(fun), sapply)) base::sapply else unmasked(fun)
}

traced_apply <- function(usual) {
  function(X, ...) { # nolint: object_name_linter.
    if (is.object(X)) usual(X, ...) else in_our_scope(base::apply)(X, ...)
  }
}

# Functions that are not native, but are simple in terms of those that are.
special_formulas <- list(
  beta = function(a, b) exp(lbeta(a, b)),
  choose = function(n, k) if (isTRUE(all(n > k - 1))) exp(lchoose(n, k)) else choose(n, k),
  dgeom = function(x, prob, log = FALSE) dnbinom(x, 1, prob, log = log),
  pgeom = function(q, prob, lower.tail = TRUE, log.p = FALSE) {
    pnbinom(q, 1, prob, lower.tail = lower.tail, log.p = log.p)
  }
)

by_formula <- function(formula) {
  force(formula)
  function(usual) function(...) if (any_traced(list(...))) formula(...) else usual(...)
}

# Makes the version of a matrix product on which this release of R cannot dispatch. `flip` says
# which sides it transposes.
multiplying <- function(flip) {
  function(usual) {
    function(x, y = NULL) {
      if (has_ours(list(x, y))) multiply(x, or_else(y, x), flip, usual) else usual(x, y)
    }
  }
}

version_makers <- function() {
  each <- function(maker, ...) stats::setNames(rep(list(maker), length(c(...))), c(...))
  c(
    each(on_any_argument, "c", "sum", "prod", "min", "max", "range", "log"),
    each(on_any_argument, "sweep", "scale", "weighted.mean"),
    each(extracting, "[", "[["),
    each(assigning, "[<-", "[[<-"),
    each(showing, "cat", "print", "message", "str"),
    each(asking, "is.vector", "is.object", "class", "oldClass"),
    each(asking, "data.class", "inherits", "attributes"),
    each(in_our_scope, "sapply", "mapply", "replicate", "simplify2array", "Reduce", "append"),
    each(in_our_scope, "toeplitz", "toeplitz2", "%o%", "%x%"),
    each(in_our_scope, "prop.table", "proportions", "unsplit"),
    each(taking_series, names(natives$Distributions)),
    lapply(special_formulas, by_formula),
    if (getRversion() < "4.3.0") each(multiplying(c(FALSE, FALSE)), "%*%"),
    if (getRversion() < "4.4.0") each(multiplying(c(TRUE, FALSE)), "crossprod"),
    if (getRversion() < "4.4.0") each(multiplying(c(FALSE, TRUE)), "tcrossprod"),
    lag = refusing_traced,
    window = refusing_traced,
    unlist = traced_unlist,
    vapply = traced_vapply,
    ifelse = traced_ifelse,
    apply = traced_apply,
    cov2cor = traced_cov2cor,
    as.matrix = traced_as_matrix,
    identical = traced_identical,
    "::" = traced_namespace
  )
}

# Base R's function for each name that has a version or a mask. They are looked up once.
standard_functions <- function() {
  if (is.null(the$standards)) {
    names <- union(names(version_makers()), names(mask_arguments))
    the$standards <- mget(names, asNamespace("stats"), "function", list(NULL), inherits = TRUE)
    the$standards$str <- utils::str
    # Older versions of R lack a few.
    the$standards <- Filter(Negate(is.null), the$standards)
    the$makers <- version_makers()
  }
  the$standards
}

# The version that traced code should call when looking up `name` finds `fun`. NULL if `fun` is not
# the standard function of that name or our mask of it.
version_named <- function(name, fun) {
  standard <- standard_functions()[[name]]
  mask <- if (name %in% names(mask_arguments)) get(name, topenv(environment(version_named)))
  if (identical(fun, standard)) {
    fun <- or_else(mask, fun)
  } else if (!identical(unmasked(fun), standard) && !identical(unmasked(fun), mask)) {
    return(NULL)
  }
  maker <- the$makers[[name]]
  if (is.null(maker)) fun else structure(maker(fun), mxnd_mask = unmasked(fun))
}

# The version of `fun`, for a function that is passed as a value and not called by name.
version_of <- function(fun) {
  place <- Position(function(standard) ffi_is_same_object(standard, fun), standard_functions())
  if (is.na(place)) fun else version_named(names(the$standards)[[place]], fun)
}

# An environment below `env`, with the versions for `names`.
versions_for <- function(names, env) {
  versions <- new.env(parent = env)
  # R calls these two for `x[i] <- value`, which does not name them.
  names <- c(names, if ("[" %in% names) "[<-", if ("[[" %in% names) "[[<-")
  # Only a trace that compiles has subscripts that are traced.
  unneeded <- if (!isTRUE(the$trace$compiles)) c("[", "[[")
  for (name in setdiff(intersect(names, names(standard_functions())), unneeded)) {
    version <- version_named(name, get0(name, env, "function", ifnotfound = the$standards[[name]]))
    if (!is.null(version)) {
      versions[[name]] <- version
    }
  }
  versions
}

base_scope <- function() {
  if (is.null(the$base_scope)) {
    the$base_scope <- new.env(parent = asNamespace("stats"))
    names <- setdiff(
      names(standard_functions()),
      c("[", "[[", "::", "inherits", "class", "oldClass", "is.object", "attributes")
    )
    list2env(as.list(versions_for(names, asNamespace("stats")), all.names = TRUE), the$base_scope)
  }
  the$base_scope
}

# Base R's tapply() finds the groups and the shape of the result, from the positions of `x`.
traced_tapply <- function(x, index, fun, default, simplify) {
  each <- function(places) fun(plain_or_proxy(x[places]))
  cells <- base::tapply(seq_along(x), index, each, simplify = FALSE)
  is_used <- lengths(cells) > 0
  if (!isTRUE(simplify) || any(lengths(cells) > 1)) {
    return(cells)
  }
  cells[!is_used] <- list(default)
  array(traced_unlist(unlist)(c(cells), use.names = FALSE), dim(cells), dimnames(cells))
}
