# What a compiled function depends on besides its arguments, so that a change can be noticed.

# What mget() gives for a variable that does not exist.
not_found <- quote(not_found())

values_in <- function(names, env, inherits) {
  mget(names, env, ifnotfound = list(not_found), inherits = inherits)
}

# Notes that a closure of `start` has read `value` from the variable `name`. If it is a function that
# `is_copied`, the copy notes what it reads in its turn.
watch_variable <- function(name, start, value, scope, is_copied) {
  is_written <- function(entry) name %in% names(entry$values)
  if (!any(vapply(scope$written, is_written, NA)) || !is_copied) {
    remember(scope, "read", start, name, value)
  }
  watch_value(value, scope, is_copied)
}

# Whether `x` has not been looked into yet. It has from now on.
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
  } else if (is.function(x)) {
    if (!is_copied && is_users(x, scope) && is_new_to(scope, x)) watch_code(x, scope, FALSE)
  } else if (typeof(x) == "environment") {
    if (!is_package(x) && !identical(x, globalenv()) && is_new_to(scope, x)) watch_fields(x, scope)
  } else if (typeof(x) == "list") {
    lapply(Filter(function(own) is.recursive(own) || is.object(own), unclass(x)), watch_value, scope, is_copied)
  }
  if (isS4(x) && !is.function(x)) {
    watch_value(attributes(x), scope)
  }
}

watch_fields <- function(env, scope) {
  values <- values_in(setdiff(names(env), "..."), env, FALSE)
  scope$fields <- c(scope$fields, list(list(env = env, values = values)))
  watch_value(values, scope)
}

# Notes the names in the closure `f`. Unless it `is_copied`, any of them may be a variable that it
# reads. The user's S3 methods are never copied, since R looks them up by itself.
watch_code <- function(f, scope, is_copied) {
  code <- code_of(f)
  scope$named <- union(scope$named, names_in(code, skip_updates = TRUE))
  names <- setdiff(names_in(code), c(names(formals(f)), "", NA, "..."))
  variables <- unlist(lapply(users_environments(environment(f), scope), base::names))
  generics <- paste0(c(names, "Ops", "Math", "Summary"), ".")
  dotted <- grep(".", variables, fixed = TRUE, value = TRUE)
  methods <- Filter(function(name) any(startsWith(name, generics)), dotted)
  watch <- function(names, env) {
    for (name in names) {
      watch_variable(name, env, values_in(name, env, TRUE)[[1]], scope, FALSE)
    }
  }
  watch(Filter(function(name) exists(name, environment(f), mode = "function"), methods), environment(f))
  if (!is_copied || any(other_frames %in% names)) {
    watch(intersect(names, variables), environment(f))
  }
  if (any(other_frames %in% names)) {
    watch(intersect(names, names(globalenv())), globalenv())
  }
}

# A call that gives the present values of all that was watched, and the values that it must give.
# What the function changes only as a side effect is left out, or every call would trace it again.
outside_values <- function(scope) {
  lookup <- function(entry, inherits) {
    now <- values_in(names(entry$values), entry$env, inherits)
    is_same <- vapply(names(now), function(name) ffi_is_same_object(now[[name]], entry$values[[name]]), NA)
    values <- entry$values[is_same | names(now) %in% scope$named]
    list(call = as.call(list(values_in, as.character(names(values)), entry$env, inherits)), values = values)
  }
  # A field that the code names may be added later.
  with_named <- function(entry) {
    entry$values[setdiff(scope$named, c(names(entry$values), "", NA, "..."))] <- list(not_found)
    entry
  }
  count <- function(entry) {
    list(call = call("list", call("length", call("names", entry$env))), values = list(length(names(entry$env))))
  }
  all <- c(
    lapply(scope$read, lookup, TRUE),
    lapply(lapply(scope$fields, with_named), lookup, FALSE),
    lapply(scope$fields, count)
  )
  list(as.call(c(quote(list), lapply(all, `[[`, "call"))), lapply(all, `[[`, "values"))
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
      if (!ffi_is_same_object(now[[name]], entry$values[[name]]) && !bindingIsActive(name, entry$env)) {
        assign(name, entry$values[[name]], entry$env)
      }
    }
  }
}
