# Tracing a function for a replay, and saying why that cannot be done.

# Traces `f` on `args`. Returns a list with the `signature` and its number of random `draws`, or
# else with the `problem` that prevents compiling. `states` must have the outside arrays that `f`
# writes. If it lacks some, the result lists them all as `states`.
trace_for_replay <- function(f, args, seed, states) {
  scope <- the$trace
  scope$frame <- sys.nframe()
  scope$seed <- seed
  scope$draws <- 0L
  is_traced_whole <- FALSE
  on.exit(if (!is_traced_whole) undo_changes(scope))
  attempt <- function() {
    unwrap(ffi_trace_begin(TRUE, FALSE))
    watch_value(c(f, Filter(Negate(is_ours), leaves_of(args))), scope, is_copied = TRUE)
    traced <- unwrap(ffi_parameters(args, states))
    result <- detached_attributes(run_traced(f, traceable(traced)))
    if (!identical(globalenv()$.Random.seed, scope$seed)) {
      return(list(problem = random_problem(scope)))
    }
    written <- unwrap(ffi_written_states(scope$arrays, states))
    if (length(written) > length(states)) {
      return(list(states = written, problem = "it writes to other arrays each time"))
    }
    signature <- ffi_compile(args, traced, result, outside_values(scope), states, scope$draws)
    list(signature = unwrap(signature), draws = scope$draws)
  }
  failed <- function(cnd) {
    where <- if (is.call(conditionCall(cnd))) {
      paste0(" in ", unwatched(show_call(conditionCall(cnd))))
    }
    list(problem = paste0("tracing it failed", where, ": ", sub("[.]$", "", conditionMessage(cnd))))
  }
  stopped <- function(reason, culprit) list(problem = replay_problem(reason, culprit))
  outcome <- withRestarts(tryCatch(attempt(), error = failed), mxnd_run_plain = stopped)
  is_traced_whole <- !is.null(outcome$signature)
  outcome
}

replay_problem <- function(reason, culprit) {
  switch(
    reason,
    out = "it writes to an argument that is not an NDArray",
    seed = paste(culprit, "sets the seed"),
    shared = "it reads an outside array whose memory another library can change",
    vectors = "it uses the vectors from `eigen()` or `svd()`, whose signs only base R can choose",
    result = "it returns a function or something else that is not arrays or lists of them",
    paste(culprit, "needs a value that is computed from the arguments")
  )
}

random_problem <- function(scope) {
  distributions <- sub("^d", "r", grep("^d", getNamespaceExports("stats"), value = TRUE))
  names <- intersect(scope$named, c(distributions, "sample", "sample.int", "jitter", "simulate"))
  names <- Filter(function(name) exists(name, asNamespace("stats"), mode = "function"), names)
  paste(
    if (length(names) > 0) paste0("`", names[[1]], "()`") else "it",
    "draws R's own random numbers"
  )
}

# A replay fills in arrays that are elements of lists, but not those in attributes. So a `result`
# with arrays in its attributes, as from scale(), is turned into a list. reattached() turns it back.
detached_attributes <- function(result) {
  has_any <- FALSE
  detach <- function(x) {
    check_replayable(x)
    found <- array_attributes(x)
    if (
      typeof(x) == "list" &&
        any(vapply(x, function(own) !is.null(attributes(own)) || !is.atomic(own), NA))
    ) {
      inner <- map_list(x, detach)
      # Keep the same objects if possible: a returned argument is recognised by its address.
      x <- if (has_any) inner else x
    }
    if (length(found) == 0) {
      return(x)
    }
    has_any <<- TRUE
    for (name in names(found)) {
      attr(x, name) <- NULL
    }
    structure(list(value = x, attributes = lapply(found, detach)), class = "mxnd_detached")
  }
  result <- detach(result)
  if (has_any) structure(list(value = result), class = "mxnd_attributed") else result
}

# Abandons the trace if a replay could not rebuild the result `x`. A function, an environment or a
# call that was made in the trace may hold traced values, and a traced time series has lost its
# class.
check_replayable <- function(x) {
  is_data <- is.null(x) || is.atomic(x) || is.name(x) || typeof(x) == "list"
  is_fixed <- is.primitive(x) || (is.function(x) && is_package(environment(x)))
  if (!(is_data || is_fixed) || (is_ours(x) && !is.null(attr(x, "tsp")))) {
    leave_trace("result", 0L)
  }
}

reattached <- function(result) {
  if (inherits(result, "mxnd_attributed")) with_attributes_back(result$value) else result
}

with_attributes_back <- function(x) {
  if (!inherits(x, "mxnd_detached")) {
    return(if (typeof(x) == "list") map_list(x, with_attributes_back) else x)
  }
  value <- with_attributes_back(x$value)
  for (name in names(x$attributes)) {
    attr(value, name) <- with_attributes_back(x$attributes[[name]])
  }
  value
}
