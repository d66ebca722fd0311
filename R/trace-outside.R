# What a compiled function depends on besides its arguments, so that a change can be noticed.

# What mget() gives for a variable that does not exist.
not_found <- quote(not_found())

values_in <- function(names, env, inherits) {
  mget(names, env, ifnotfound = list(not_found), inherits = inherits)
}

# Whether the one element of the list `value` is an argument that was not given.
is_empty_symbol <- function(value) {
  is.name(value[[1]]) && !nzchar(as.character(value[[1]]))
}

# Notes that a closure whose environment is `start` has read `value` from the variable `name`. If
# `value` is a function and `is_copied` is set, its copy will note its own reads.
watch_variable <- function(name, start, value, scope, is_copied) {
  remember(scope, "read", start, name, value)
  watch_value(value, scope, is_copied)
}

# Whether the trace has not yet searched `x`. This also marks it as searched.
is_new_to <- function(scope, x) {
  is_new <- !any(vapply(scope$seen, ffi_is_same_object, NA, x))
  if (is_new) {
    scope$seen <- c(scope$seen, x)
  }
  is_new
}

# Watches what can change inside `x` while it stays the same object.
watch_value <- function(x, scope, is_copied = FALSE) {
  if (is_ours(x)) {
    scope$arrays <- c(scope$arrays, list(x))
  } else if (inherits(x, "mxnd_function")) {
    watch_value(environment(x)$.state$f, scope, is_copied)
  } else if (typeof(x) == "closure") {
    watch_closure(x, scope, is_copied)
  } else if (inherits(x, "formula") && !is.null(environment(x))) {
    watch_closure(as.function(list(x), environment(x)), scope, FALSE)
  } else if (typeof(x) == "environment") {
    if (!is_package(x) && !identical(x, globalenv()) && is_new_to(scope, x)) watch_fields(x, scope)
  } else if (typeof(x) == "list") {
    parts <- unclass(x)
    is_plain <- !vapply(parts, is.recursive, NA) & !vapply(parts, is.object, NA)
    lapply(parts[!is_plain], watch_value, scope, is_copied)
  }
  if (!is.null(attributes(x)) && !inherits(x, c("formula", "mxnd_function")) && !is.function(x)) {
    watch_value(unname(attributes(x)), scope)
  }
}

watch_closure <- function(f, scope, is_copied) {
  if (!is_users(f, scope)) {
    # Another package's closure may hold one of the user's.
    if (!isS4(f) && is.null(attr(f, "mxnd_mask"))) watch_value(environment(f), scope)
  } else if (!is_copied && is_new_to(scope, f)) {
    watch_code(f, scope, FALSE)
  }
}

watch_fields <- function(env, scope) {
  values <- values_in(setdiff(names(env), "..."), env, FALSE)
  scope$fields <- c(scope$fields, list(list(env = env, values = values)))
  watch_value(values, scope)
}

# Watches the variables that the code of the closure `f` names. If `is_copied` is set, the copy
# notes its own reads, and otherwise any name may be a variable that `f` reads. The user's S3
# methods are watched in either case, since R can find them without going through a copy.
watch_code <- function(f, scope, is_copied) {
  code <- code_of(f)
  scope$named <- union(scope$named, names_in(code, skip_updates = TRUE))
  names <- setdiff(names_in(code), c(names(formals(f)), "", NA, "..."))
  variables <- unlist(lapply(users_environments(environment(f), scope), base::names))
  methods <- methods_among(as.character(variables), names)
  watch <- function(names, env) {
    for (name in names) {
      value <- values_in(name, env, TRUE)
      if (!is_empty_symbol(value)) watch_variable(name, env, value[[1]], scope, FALSE)
    }
  }
  watch(
    Filter(function(name) exists(name, environment(f), mode = "function"), methods),
    environment(f)
  )
  # The user may later define a variable that hides one of a package's.
  for (name in setdiff(names[make.names(names) == names], variables)) {
    if (exists(name, environment(f))) remember(scope, "read", environment(f), name, not_found)
  }
  if (!is_copied || any(other_frames %in% names)) {
    watch(intersect(names, variables), environment(f))
  }
  if (any(other_frames %in% names)) {
    watch(intersect(names, names(globalenv())), globalenv())
  }
}

# Whether `a[[k]]` and `b[[k]]` are one object. Either may be a missing argument, which cannot be
# passed to a function.
is_same_element <- function(a, b, k) {
  if (is.name(a[[k]]) || is.name(b[[k]])) {
    identical(a[k], b[k])
  } else {
    ffi_is_same_object(a[[k]], b[[k]])
  }
}

# What must be unchanged for a replay, as three lists: bindings, the environments whose fields are
# among those, and the NDArrays among their values. A binding is an environment, a symbol and a
# value, or has no value if the variable must not exist there. A variable that the function changes
# only as a side effect is left out, or every call would trace it again.
outside_values <- function(scope) {
  bindings <- function(env, values, path) {
    now <- values_in(names(values), env, TRUE)
    is_same <- vapply(seq_along(now), function(k) is_same_element(now, values, k), NA)
    watched <- names(values)[is_same | names(values) %in% scope$named]
    do.call(c, lapply(watched, function(name) bindings_along(path, name, values[name])))
  }
  variables <- lapply(scope$read, function(own) {
    bindings(own$env, own$values, users_environments(own$env, scope))
  })
  fields <- lapply(scope$fields, function(own) {
    own$values[setdiff(names(own$env), c(names(own$values), "..."))] <- list(not_found)
    if (length(own$values) > 0) bindings(own$env, own$values, list(own$env))
  })
  list(
    do.call(c, c(variables, fields, list(list()))),
    lapply(scope$fields, `[[`, "env"),
    scope$arrays
  )
}

# The bindings for a variable `name` whose value is in the list `value`, and that is looked up in
# each environment of `path` in turn.
bindings_along <- function(path, name, value) {
  # An argument that was not given has no value to compare.
  if (is_empty_symbol(value)) {
    return(list())
  }
  found <- Position(function(env) exists(name, env, inherits = FALSE), path, nomatch = length(path))
  bindings <- lapply(path[seq_len(found)], list, as.name(name))
  if (found > 0 && !ffi_is_same_object(value[[1]], not_found)) {
    bindings[[found]] <- c(bindings[[found]], value)
  }
  bindings
}

# Puts back the variables and fields that the function has changed, so that it can run again.
undo_changes <- function(scope) {
  for (entry in scope$written) {
    list2env(entry$values, entry$env)
  }
  for (entry in scope$fields) {
    rm(list = setdiff(names(entry$env), c(names(entry$values), "...")), envir = entry$env)
    now <- values_in(names(entry$values), entry$env, FALSE)
    for (name in names(now)) {
      if (!is_same_element(now, entry$values, name) && !bindingIsActive(name, entry$env)) {
        assign(name, entry$values[[name]], entry$env)
      }
    }
  }
}
