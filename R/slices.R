# Running a function once over all slices of an array, where apply() would call it for each.
#
# The slices are the columns of a matrix. What the function would compute from one slice is a column
# of another such matrix, so each call in its body becomes one call on matrices. For example, in
# `function(v) v - mean(v)`, mean() gives a row of column means, and `-` broadcasts that row. This
# is only done for calls that are known to have no other effect. On meeting any other call we give
# up, and base R's apply() runs the function.

# `values` has a column for each slice. `names` are the names within a slice, or NA if those differ
# between slices.
new_slices <- function(values, names = NULL) {
  structure(list(values = values, names = names), class = "mxnd_slices")
}

is_slices <- function(x) {
  inherits(x, "mxnd_slices")
}

# Gives up, and so leaves the whole function to base R's apply(), unless all arguments are true.
require_that <- function(...) {
  if (!all(...)) stop("This needs base R's apply().")
}

# Reshapes `result` to have an equal column for each slice of `like`.
as_slices <- function(result, like, names = NULL) {
  require_that(!is.null(result))
  count <- ncol(like$values)
  new_slices(shaped(result, c(length(result) / count, count)), names)
}

rows_of <- function(x) {
  if (is_slices(x)) nrow(x$values) else length(x)
}

names_of <- function(x) {
  if (is_slices(x)) x$names else names(x)
}

# Broadcasts `x` to a matrix with `rows` values for each slice of `like`. It must have that many
# values for each slice already, or one.
filled_out <- function(x, rows, like) {
  if (!is_slices(x)) {
    x <- new_slices(shaped(beside_ours(x, like$values), c(length(x), 1)))
  }
  dims <- c(rows, ncol(like$values))
  if (all(dim(x$values) == dims)) x$values else mx.nd.broadcast.to(x$values, shape = dims)
}

# Calls the elementwise function `fun`. As in R, the names come from the first of `args[namers]`
# that has names and is as long as the result.
elementwise_rule <- function(fun, args, namers = seq_along(args)) {
  are_settings <- or_else(names(args), "") %in% c("na.rm", "log", "log.p", "lower.tail", "digits")
  first <- Find(is_slices, args)
  rows <- vapply(args, rows_of, 1)
  are_usual <- vapply(args, function(x) is_slices(x) || is_numbers(x), NA)
  require_that(are_usual, rows %in% c(1, max(rows)), !are_settings | !vapply(args, is_slices, NA))
  require_that(!are_settings | rows == 1, max(rows[namers]) == max(rows))
  operand <- function(x) {
    if (!is_slices(x) && length(x) == 1) unname(c(x)) else filled_out(x, max(rows), first)
  }
  named <- Filter(Negate(is.null), lapply(args[namers][rows[namers] == max(rows)], names_of))
  as_slices(do.call(fun, lapply(args, operand)), first, if (length(named) > 0) named[[1]])
}

summary_rule <- function(name) {
  force(name)
  function(x, ..., na.rm = FALSE) {
    require_that(...length() == 0, is_flag(na.rm))
    as_slices(reduce_like_base(x$values, name, 1, na.rm), x)
  }
}

position_rule <- function(name) {
  function(x) {
    as_slices(reduce_like_base(x$values, name, 1, FALSE), x, if (!is.null(x$names)) NA)
  }
}

running_rule <- function(name) {
  function(x) as_slices(running(x$values, name), x, x$names)
}

quantile_rule <- function(x, probs = seq(0, 1, 0.25), na.rm = FALSE, names = TRUE, type = 7) {
  require_that(are_probabilities(probs), is_flag(na.rm), is_flag(names), is_quantile_type(type))
  require_that(na.rm || !anyNA(x$values))
  as_slices(quantiles(x$values, 1, na.rm, probs, type), x, if (names) quantile_names(probs))
}

pick_rule <- function(x, i) {
  positions <- stats::setNames(seq_len(rows_of(x)), if (is.character(x$names)) x$names)[i]
  require_that(!is_slices(i), is.null(dim(i)), length(positions) > 0, !anyNA(positions))
  names <- if (identical(x$names, NA)) NA else names(positions)
  new_slices(x$values[unname(positions), , drop = FALSE], names)
}

join_rule <- function(...) {
  parts <- list(...)
  first <- Find(is_slices, parts)
  require_that(!c("recursive", "use.names") %in% names(parts), vapply(parts, rows_of, 1) > 0)
  # Base R works the names out, on stand-ins.
  names <- lapply(parts, names_of)
  stand_ins <- Map(stats::setNames, lapply(lapply(parts, rows_of), logical), names)
  names <- if (any(vapply(names, identical, NA, NA))) NA else names(do.call(c, stand_ins))
  values <- lapply(unname(parts), function(part) filled_out(part, rows_of(part), first))
  new_slices(do.call(rbind, values), names)
}

# The rule that replaces each function when its first argument is slices and its others are not.
slice_rules <- c(
  lapply(stats::setNames(nm = reduction_names), summary_rule),
  list(
    which.max = position_rule("which.max"),
    which.min = position_rule("which.min"),
    cumsum = running_rule("sum"),
    cumprod = running_rule("prod"),
    cummin = running_rule("min"),
    cummax = running_rule("max"),
    quantile = quantile_rule,
    length = function(x) rows_of(x),
    seq_along = function(x) seq_len(rows_of(x)),
    `[` = pick_rule,
    `[[` = function(x, i) {
      require_that(is_extent(i))
      new_slices(pick_rule(x, i)$values)
    },
    rev = function(x) pick_rule(x, rev(seq_len(rows_of(x)))),
    range = function(x, ..., na.rm = FALSE) {
      ends <- lapply(slice_rules[c("min", "max")], function(rule) rule(x, ..., na.rm = na.rm))
      join_rule(ends$min, ends$max)
    },
    diff = function(x, lag = 1) {
      require_that(is_extent(lag), lag < rows_of(x))
      as_slices(diff(x$values, lag), x, if (is.character(x$names)) x$names[-(1:lag)] else x$names)
    },
    IQR = function(x, na.rm = FALSE, type = 7) {
      as_slices(diff(quantile_rule(x, c(0.25, 0.75), na.rm, FALSE, type)$values), x)
    },
    mad = function(x, ..., constant = 1.4826, na.rm = FALSE) {
      require_that(...length() == 0, is_count(constant, -Inf), is_flag(na.rm))
      deviations <- abs(x$values - quantiles(x$values, 1, na.rm))
      as_slices(constant * quantiles(deviations, 1, na.rm), x)
    },
    weighted.mean = function(x, w, ..., na.rm = FALSE) {
      require_that(...length() == 0, is_numbers(w), length(w) == rows_of(x), is_flag(na.rm))
      as_slices(unwrap(ffi_weighted_mean(x$values, with_dims(w, length(w)), 1L, na.rm)), x)
    },
    sort = function(x, decreasing = FALSE) {
      require_that(is_flag(decreasing), !anyNA(x$values))
      as_slices(unwrap(ffi_sorted(x$values, rows_of(x), decreasing)), x, if (!is.null(x$names)) NA)
    },
    rank = function(x, na.last = TRUE, ties.method = "average") {
      ties <- match.arg(ties.method, c("average", "first", "last", "max", "min"))
      require_that(isTRUE(na.last) || identical(na.last, "keep"))
      as_slices(ranks(x$values, rows_of(x), ties, na.last), x, x$names)
    }
  )
)

# These treat a slice that is a matrix otherwise than one that is a vector.
shape_dependent <- c("var", "diff", "ifelse")

elementwise_names <- local({
  math <- c("abs", "sign", "sqrt", "floor", "ceiling", "trunc", "round", "signif", "exp", "expm1")
  logs <- c("log", "log1p", "log2", "log10", "gamma", "lgamma", "digamma", "trigamma")
  angles <- paste0(rep(c("", "a"), each = 6), c("sin", "cos", "tan"), rep(c("", "h"), each = 3))
  tests <- c("!", "is.na", "is.nan", "is.finite", "is.infinite")
  c(operator_names, math, logs, angles, tests, names(natives$Distributions), "atan2", "lfactorial")
})

# These are only called on values that are the same for every slice.
constant_makers <- c(":", "$", "seq", "seq_len", "rep", "nrow", "ncol", "&&", "||")

# The value of the standard function `name` for `args`, of which any may be slices.
call_on_slices <- function(name, args, is_flat) {
  are_slices <- vapply(args, is_slices, NA)
  if (!any(are_slices)) {
    known <- c(names(slice_rules), elementwise_names, "c", "pmin", "pmax", "ifelse")
    require_that(name %in% c(known, constant_makers))
    return(constant(do.call(name, args, envir = asNamespace("stats"))))
  }
  require_that(is_flat || !name %in% shape_dependent)
  if (name %in% c("pmin", "pmax", "ifelse")) {
    elementwise_rule(get(name), args, 1)
  } else if (name %in% elementwise_names) {
    elementwise_rule(get(name), args)
  } else if (name == "c") {
    do.call(join_rule, args)
  } else {
    require_that(name %in% names(slice_rules), are_slices[[1]], !are_slices[-1])
    do.call(slice_rules[[name]], args)
  }
}

# A value from outside the function, if no method can give it another meaning.
constant <- function(x) {
  x <- plain(x)
  require_that(is.null(x) || is.atomic(x) || is.list(x), !is.object(x) || is.data.frame(x))
  x
}

# The value of `expr` for all slices. `scope` has the function's `variables`, the `defaults` of its
# arguments, its environment `home`, the `dims` of a slice, and `is_flat` if slices are vectors.
evaluate_on_slices <- function(expr, scope) {
  if (is.name(expr)) {
    return(variable_on_slices(as.character(expr), scope))
  }
  if (!is.call(expr)) {
    return(expr)
  }
  name <- standard_name(expr[[1]], scope$home)
  require_that(!is.null(name), !name %in% c(names(scope$variables), names(scope$defaults)))
  value <- function(k) evaluate_on_slices(expr[[k]], scope)
  switch(
    name,
    `(` = value(2),
    `$` = call_on_slices(name, list(value(2), as.character(expr[[3]])), scope$is_flat),
    `if` = if (constant(value(2))) value(3) else value(4),
    call_on_slices(name, lapply(as.list(expr)[-1], evaluate_on_slices, scope), scope$is_flat)
  )
}

variable_on_slices <- function(name, scope) {
  if (name %in% names(scope$variables)) {
    return(scope$variables[[name]])
  }
  if (name %in% names(scope$defaults)) {
    # Any other default would have to be evaluated at the right moment.
    require_that(!is.language(scope$defaults[[name]]))
    return(scope$defaults[[name]])
  }
  value <- constant(get(name, scope$home))
  # Only a slice that is a matrix conforms to one.
  require_that(is.list(value) || is.null(dim(value)) || identical(dim(value), scope$dims))
  value
}

# The statements of the body of `fun`, as a list.
statements <- function(fun) {
  is_block <- calls_standard(body(fun), "{", environment(fun))
  if (is_block) as.list(body(fun))[-1] else list(body(fun))
}

calls_standard <- function(expr, names, home) {
  is.call(expr) && is.name(expr[[1]]) && as.character(expr[[1]]) %in% names &&
    !is.null(standard_name(expr[[1]], home))
}

# What the closure `fun` gives for `slices`, each of which has `dims`, and the list of arguments
# `extra`.
closure_on_slices <- function(fun, slices, dims, extra) {
  require_that(!is.primitive(fun), !isS4(fun), !"..." %in% names(formals(fun)))
  given <- as.list(match.call(fun, as.call(c(list(fun, slices), lapply(extra, constant)))))[-1]
  home <- environment(fun)
  scope <- list(variables = given, defaults = formals(fun), home = home, dims = dims)
  scope$is_flat <- length(dims) == 1
  for (statement in statements(fun)) {
    if (calls_standard(statement, "return", home)) {
      return(evaluate_on_slices(statement[[2]], scope))
    }
    is_assignment <- calls_standard(statement, c("<-", "="), home)
    result <- evaluate_on_slices(if (is_assignment) statement[[3]] else statement, scope)
    if (is_assignment) {
      require_that(is.name(statement[[2]]))
      scope$variables[as.character(statement[[2]])] <- list(result)
    }
  }
  result
}

# If `fun` only passes its argument to a standard function, as `function(v) sum(v, na.rm = TRUE)`
# does, this returns that function as `fun` and its other arguments as `extra`.
only_call <- function(fun) {
  is_simple <- !is.primitive(fun) && length(formals(fun)) == 1 && length(statements(fun)) == 1
  call <- if (is_simple) statements(fun)[[1]]
  passes <- is.call(call) && length(call) > 1 && identical(call[[2]], as.name(names(formals(fun))))
  is_first <- passes && !nzchar(or_else(names(call)[2], ""))
  name <- if (is_first) standard_name(call[[1]], environment(fun))
  extra <- as.list(call)[-(1:2)]
  if (!is.null(name) && name %in% names(slice_rules) && !any(vapply(extra, is.language, NA))) {
    list(fun = get(name, asNamespace("stats")), extra = extra)
  }
}
