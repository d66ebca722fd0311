# The copies of a user's closures that a trace runs, and the outside variables that they read.
#
# A copy has two extra environments between it and the original's environment. The nearer has an
# active binding for each of the user's variables that the code names. The binding notes reads and
# writes, and returns copies of helper functions. The further has our versions of base R's
# functions. A copy has no byte code, in which R would have inlined `c` and `[<-`.

new_scope <- function(f, compiles) {
  scope <- new.env(parent = emptyenv())
  while (inherits(f, "mxnd_function")) {
    f <- environment(f)$.state$f
  }
  scope$home <- or_else(environment(f), globalenv())
  scope$compiles <- compiles
  scope$is_open <- TRUE
  # Identifies the copies made by this trace, as opposed to any left from an earlier one.
  scope$mark <- new.env(parent = emptyenv())
  # Each of these three has an entry for each environment, with its `env` and named `values`.
  scope$read <- list()
  scope$written <- list()
  scope$fields <- list()
  scope$named <- character()
  scope$seen <- list()
  scope$arrays <- list()
  scope
}

# Ends the scope. Proxies that the function assigned to outside variables become plain again.
close_scope <- function(scope) {
  scope$is_open <- FALSE
  for (entry in scope$written) {
    list2env(lapply(mget(names(entry$values), entry$env, inherits = TRUE), settled), entry$env)
  }
}

# Records `value` for the variable `name` of `env` in `scope[[kind]]`, unless it is there already.
remember <- function(scope, kind, env, name, value) {
  entries <- scope[[kind]]
  place <- Position(function(entry) identical(entry$env, env), entries, nomatch = 0)
  if (place == 0) {
    place <- length(entries) + 1
    entries[[place]] <- list(env = env, values = list())
  }
  if (!name %in% names(entries[[place]]$values)) {
    entries[[place]]$values[name] <- list(value)
    scope[[kind]] <- entries
  }
}

is_package <- function(env) {
  isNamespace(env) || identical(env, baseenv()) || startsWith(environmentName(env), "package:")
}

# Whether `f` is the user's, or is from the package that the traced function is from.
is_users <- function(f, scope) {
  if (typeof(f) != "closure" || isS4(f) || inherits(f, "mxnd_function")) {
    return(FALSE)
  }
  top <- topenv(environment(f))
  is_own <- identical(top, topenv(scope$home)) && !identical(environment(f), environment(is_users))
  # Base R's factories, such as make.link() and Vectorize(), make closures that users call.
  is_made <- !isNamespace(environment(f)) && environmentName(top) %in% c("base", "stats")
  !is_package(top) || is_own || (is_made && !identical(environment(f), the$base_scope))
}

# The environments from `env` up that hold the user's variables.
users_environments <- function(env, scope) {
  found <- list()
  while (!identical(env, emptyenv())) {
    is_home <- identical(env, topenv(scope$home)) && environmentName(env) != "mxnd"
    if (is_home || (!is_package(env) && !startsWith(environmentName(env), "imports:"))) {
      found <- c(found, env)
    }
    env <- parent.env(env)
  }
  found
}

code_of <- function(f) {
  as.call(c(as.name("{"), formals(f), body(f)))
}

# The symbols and strings in `code`. With `skip_updates`, a statement such as `count <<- count + 1`
# or `log$n <- log$n + 1` does not count for what it assigns to, since that is only a side effect.
names_in <- function(code, skip_updates = FALSE) {
  if (is.name(code) || is.character(code)) {
    return(as.character(code))
  }
  if (!is.call(code) && !is.pairlist(code)) {
    return(NULL)
  }
  parts <- lapply(as.list(code), function(part) if (!missing(part)) names_in(part, skip_updates))
  if (skip_updates && is.call(code) && identical(code[[1]], quote(`{`))) {
    for (k in seq_len(length(code) - 1)[-1]) {
      parts[k] <- list(if (!is.null(parts[[k]])) setdiff(parts[[k]], updated_name(code[[k]])))
    }
  }
  unlist(parts, use.names = FALSE)
}

updated_name <- function(statement) {
  is_call_of <- function(x, names) is.call(x) && is.name(x[[1]]) && as.character(x[[1]]) %in% names
  target <- if (is_call_of(statement, c("<<-", "<-", "="))) statement[[2]]
  if (is_call_of(target, "$")) {
    as.character(target[[3]])
  } else if (is_call_of(statement, "<<-")) {
    all.vars(target)[1]
  }
}

# With these, code can reach a variable that it does not name.
indirect_lookups <- c("get", "get0", "mget", "eval", "exists", "do.call", "match.fun")
other_frames <- c("globalenv", ".GlobalEnv", "parent.frame", "parent.env", "environment", "dynGet")

# Those of `variables` that are named like S3 methods of any of `generics`.
methods_among <- function(variables, generics) {
  prefixes <- paste0(c(generics, "Ops", "Math", "Summary"), ".")
  Filter(
    function(name) any(startsWith(name, prefixes)),
    grep(".", variables, fixed = TRUE, value = TRUE)
  )
}

# `x` as a trace should see it: a user's closure, or one in a list, is replaced by its copy.
traceable <- function(x, scope = the$trace) {
  if (typeof(x) == "list" && any(vapply(x, is.recursive, NA))) {
    return(map_list(x, traceable, scope))
  }
  if (is.function(x) && !is_users(x, scope)) {
    return(version_of(x))
  }
  if (!is.function(x)) {
    return(x)
  }
  code <- code_of(x)
  names <- unique(all.names(code))
  is_indirect <- any(c(indirect_lookups, "sapply", "mapply", "Reduce", "apply") %in% names)
  names <- if (is_indirect) setdiff(names_in(code), c("", NA)) else names
  variables <- new.env(parent = versions_for(names, environment(x)))
  attr(variables, "mxnd_copy") <- scope$mark
  for (env in users_environments(environment(x), scope)) {
    own <- names(env)
    if (!any(indirect_lookups %in% names)) {
      own <- c(intersect(names, own), methods_among(own, names))
    }
    for (name in setdiff(own, c(names(variables), "...", ".Random.seed"))) {
      makeActiveBinding(name, outside_variable(name, env, environment(x), scope), variables)
    }
  }
  if (scope$compiles) {
    watch_code(x, scope, is_copied = TRUE)
  }
  copy <- as.function(c(formals(x), list(rewritten(body(x), scope$compiles))), variables)
  `attributes<-`(copy, attributes(x)[names(attributes(x)) != "srcref"])
}

# Whether `frame` is that of a copy, or of a function that a copy has made.
is_in_copy <- function(frame, mark = NULL) {
  top <- topenv(frame)
  while (!identical(frame, top) && !identical(frame, emptyenv())) {
    own <- attr(frame, "mxnd_copy")
    if (!is.null(own) && (is.null(mark) || identical(own, mark))) {
      return(TRUE)
    }
    frame <- parent.env(frame)
  }
  FALSE
}

# The function of the active binding for the variable `name` of `env`. `start` is the environment of
# the closure that looks it up.
outside_variable <- function(name, env, start, scope) {
  force(name)
  force(env)
  force(start)
  # A copy's own variables are made anew by each run, and it watches the outside ones itself.
  is_outside <- scope$compiles && !is_in_copy(env, scope$mark)
  is_known <- FALSE
  seen <- NULL
  function(value) {
    if (!missing(value)) {
      if (scope$is_open) {
        remember(scope, "written", env, name, get(name, env))
      }
      is_known <<- FALSE
      return(assign(name, value, env))
    }
    value <- get(name, env)
    if (!scope$is_open) {
      return(value)
    }
    if (!is_known && is_outside) {
      # A replay does not depend on the old value of a variable that the function has already set.
      sets_it <- function(entry) identical(entry$env, env) && name %in% names(entry$values)
      if (any(vapply(scope$written, sets_it, NA))) {
        watch_value(value, scope, is_copied = TRUE)
      } else {
        watch_variable(name, start, value, scope, is_copied = TRUE)
      }
    }
    if (!is_known || !ffi_is_same_object(value, seen$value)) {
      seen <<- list(value = value, traceable = traceable(value, scope))
    }
    is_known <<- TRUE
    seen$traceable
  }
}
