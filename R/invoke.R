# What the generated functions in op-*.R call. `values` has an entry for each formal.
invoke <- function(name, values, stream = NULL, call = sys.call(sys.parent())) {
  result <- .Call(wrap__ffi_invoke, name, values, stream)
  if (!is.list(result)) {
    return(result)
  }
  # Layers draw only in training, and otherwise must not touch R's random numbers.
  or_else(unwrap(result, call), invoke_sampler(name, values, call))
}

invoke_sampler <- function(name, values, call = sys.call(sys.parent())) {
  drawn(invoke(name, values, current_stream(), call))
}

# Adds to `.values` the arguments in `...`, whose names have a dot for an underscore, as in MXNet's
# help.
respelled <- function(.values, ...) {
  dotted <- list(...)
  call <- sys.call(sys.parent())
  for (k in seq_along(dotted)) {
    given <- or_else(names(dotted)[k], "")
    name <- chartr(".", "_", given)
    if (!name %in% names(.values)) {
      shown <- if (nzchar(given)) paste0("`", given, "`") else "One without a name"
      abort("argument", paste(shown, "is not an argument of this function."), given, call)
    }
    if (!eval(call("missing", as.name(name)), parent.frame())) {
      abort("argument", sprintf("`%s` and `%s` cannot both be given.", name, given), name, call)
    }
    .values[name] <- list(as_input(dotted[[k]], name))
  }
  .values
}
