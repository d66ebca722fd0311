#' Compile an R function
#'
#' `mx.compile()` gives a function that returns what `f` does, but faster. Its first call runs `f`
#' and records the array work. That work is planned as a whole, and later calls replay the plan
#' without running any of `f`'s R code. Use it for a function that is called many times, such as a
#' likelihood, its gradient from [mx.grad()], or the step of a simulation.
#'
#' @section When `f` runs again:
#' There is one plan for each *signature* of the arguments: their dims, types, names and devices,
#' and the values of those that are not numbers. Arguments and results may be nested lists. A
#' function keeps its 64 latest signatures, and printing it shows them with their plans.
#'
#' A single plain number, such as a learning rate or an index, can change freely. If R itself has to
#' read it, as in `1:n` or `if (k > 2)`, its value becomes part of the signature.
#'
#' `f` also runs again when a variable or an environment's field that it reads has a new value. So
#' pass whatever changes often as an argument. Changes to files, options and the clock are not
#' noticed, and nor are those that C code makes inside a plain vector.
#'
#' Side effects, such as printing or `count <<- count + 1`, happen only when `f` runs. [mx.runif()]
#' and the other samplers draw afresh in every call, and warnings come from every call too.
#'
#' Writes to NDArrays happen in every call, whether they are by `out =` or to the state of an
#' optimiser or a layer. So a whole step of training can be compiled. If the array is outside `f`,
#' the first call runs `f` twice. A call that is given a written array under two names runs as it
#' is.
#'
#' @section What cannot be replayed:
#' A plan cannot hold a branch on a computed value, a shape that depends on values (`x[x > 0]`),
#' R's own random numbers, or code that is not native and reads a computed value. Such a function
#' runs as it is, and you get one warning that names the call. `ifelse()`, `pmax()` and [mx.rnorm()]
#' can often take their place.
#'
#' Checks on values, such as those of subscripts, `chol()` and `stopifnot()`, are made in every
#' replay. If one fails, `f` runs as it is for that call, and gives its usual error.
#'
#' @param f A function.
#' @return A function with the arguments of `f`. A result that is computed from an NDArray is an
#'   NDArray, except for a full summary such as `sum(x)`, and other results are plain. The function
#'   can be saved with [saveRDS()], and makes its plans again when it is next called.
#' @seealso `vignette("gradients", package = "mxnd")`
#' @examples
#' step <- mx.compile(function(u, rate) {
#'   inner <- 2:(length(u) - 1)
#'   u[inner] <- u[inner] + rate * (u[inner - 1] - 2 * u[inner] + u[inner + 1])
#'   u
#' })
#' u <- as.mx.ndarray(c(1, numeric(99)))
#' for (i in 1:1000) u <- step(u, 0.4)
#' sum(u)
#' step
#' @export
mx.compile <- function(f) {
  f <- as_function(f, "f", parent.frame())
  state <- new.env(parent = emptyenv())
  state$f <- f
  wrapping(f, ".mxnd_replay", state, "mxnd_compiled")
}

most_signatures <- 64

# A list of the `signatures`, as Rust has them, and of the `labels` to print for them. It is behind
# a weak reference, which R saves as an empty one.
cache_of <- function(state) {
  or_else(ffi_weak_value(state$cache), list(signatures = list(), labels = list()))
}

# Puts a new signature first, or takes out the one that is `dropped`.
set_cache <- function(state, signature = NULL, label = NULL, dropped = NULL) {
  old <- cache_of(state)
  places <- utils::head(setdiff(seq_along(old$signatures), dropped), most_signatures - 1)
  # A weak reference lives as long as its key, so a new key lets the old cache be collected.
  state$key <- new.env()
  state$cache <- ffi_weak_reference(
    state$key,
    list(
      signatures = c(signature, old$signatures[places], list()),
      labels = c(if (!is.null(label)) list(label), old$labels[places], list())
    )
  )
}

.mxnd_replay <- function(state, args) {
  result <- .Call(wrap__ffi_replay, state$cache, args, NULL)
  if (is.object(result) && is.list(result)) {
    replay_slowly(state, args, result, sys.call(-1))
  } else {
    result
  }
}

# Finishes a call for which Rust returned a list with a class, such as a signal or a miss. The
# numbers in `result$miss` are those of Rust's `Miss`.
replay_slowly <- function(state, args, result, call) {
  result <- unwrap(result, call)
  if (!inherits(result, "mxnd_miss")) {
    return(reattached(result))
  }
  # Inside another trace, the function is simply a part of that one.
  if (is_tracing()) {
    return(run_traced(state$f, args))
  }
  if (result$miss == 1) {
    set_cache(state, dropped = result$place)
  }
  switch(
    result$miss + 1,
    compile(state, args, call),
    compile(state, args, call),
    run_plain(state, args),
    replay_with_draws(state, args, result$draws, call)
  )
}

run_plain <- function(state, args) {
  call_with_arguments(state$f, args, or_else(environment(state$f), globalenv()))
}

random_state <- function() {
  list(seed = globalenv()$.Random.seed, stream = the$stream)
}

restore_random_state <- function(before) {
  the$stream <- before$stream
  if (!is.null(before$seed)) {
    list2env(list(.Random.seed = before$seed), globalenv())
  } else if (!is.null(globalenv()$.Random.seed)) {
    rm(".Random.seed", envir = globalenv())
  }
}

# Replays with the random streams that `count` samplers would take. Outside variables are not
# checked.
replay_with_draws <- function(state, args, count, call) {
  before <- random_state()
  streams <- vapply(seq_len(count), function(k) drawn(current_stream()), numeric(2))
  result <- unwrap(.Call(wrap__ffi_replay, state$cache, args, as.double(streams)), call)
  if (inherits(result, "mxnd_miss")) {
    restore_random_state(before)
    return(run_plain(state, args))
  }
  reattached(result)
}

compile <- function(state, args, call) {
  before <- random_state()
  trace <- function(states) {
    on.exit(restore_random_state(before))
    with_trace(state$f, TRUE, trace_for_replay(state$f, args, before$seed, states))
  }
  outcome <- trace(list())
  # The function wrote to outside arrays that were traced as constants. Trace again with them as
  # hidden arguments.
  if (!is.null(outcome$states)) {
    outcome <- trace(outcome$states)
  }
  label <- show_arguments(args)
  if (!is.null(outcome$signature)) {
    set_cache(state, outcome$signature, list(arguments = label))
    return(replay_with_draws(state, args, outcome$draws, call))
  }
  # If the function itself fails, its error is raised here, and nothing is cached.
  value <- run_plain(state, args)
  is_new <- !outcome$problem %in% unlist(lapply(cache_of(state)$labels, `[[`, "problem"))
  signature <- unwrap(ffi_plain_signature(args), call)
  set_cache(state, signature, list(arguments = label, problem = outcome$problem))
  if (is_new) {
    warn(
      paste0("The function runs as plain R, without compiling, because ", outcome$problem, "."),
      call
    )
  }
  value
}

show_arguments <- function(args, depth = 0) {
  show <- function(x) {
    shape <- paste(format(dims_of(x), scientific = FALSE, trim = TRUE), collapse = " x ")
    if (is_ours(x)) {
      paste0(mx.nd.dtype(x), "[", shape, "] on ", format(ctx(x)))
    } else if (is.atomic(x) && length(x) == 1 && !is.numeric(x)) {
      substr(deparse(x, nlines = 1L), 1, 40)
    } else if (typeof(x) == "list" && !is.data.frame(x) && depth < 3) {
      paste0("list(", show_arguments(x, depth + 1), ")")
    } else {
      paste0(class(x)[[1]], if (is.atomic(x) && !is.null(x)) paste0("[", shape, "]"))
    }
  }
  args <- Filter(function(x) !inherits(x, "mxnd_absent"), unclass(args))
  tags <- encodeString(or_else(names(args), character(length(args))))
  toString(paste0(ifelse(nzchar(tags), paste(tags, "= "), ""), vapply(args, show, "")), 300)
}

#' @export
print.mxnd_compiled <- function(x, ..., max = 40) {
  state <- environment(x)$.state
  cache <- cache_of(state)
  count <- length(cache$signatures)
  cat(
    "<compiled function with ",
    count,
    ngettext(count, " signature>\n", " signatures>\n"),
    sep = ""
  )
  print(state$f, ...)
  for (k in rev(seq_len(count))) {
    plan <- ffi_explain_signature(cache$signatures[[k]])
    lines <- if (is.null(plan)) {
      paste0("Runs as plain R, because ", cache$labels[[k]]$problem, ".")
    } else {
      format(as_explanation(c(plan, is_compiled = TRUE)))
    }
    left <- length(lines) - max
    cat("\nSignature ", count + 1 - k, ": ", cache$labels[[k]]$arguments, "\n", sep = "")
    writeLines(c(utils::head(lines, max), if (left > 0) paste("#", left, "more lines")))
  }
  invisible(x)
}
