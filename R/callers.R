# What the frames above a call say about it.

# What should become of a warning from work that the present call leaves pending: "mute", "now", or
# else the call to name when the warning comes. Rust calls this by name.
warning_policy <- function() {
  frames <- as.list(sys.frames())
  ours <- c("mxnd_warning", "warning", "condition")
  for (k in rev(seq_along(frames))) {
    frame <- frames[[k]]
    # Of base R's functions, only tryCatch() and withCallingHandlers() have this variable.
    if (!identical(parent.env(frame), .BaseNamespaceEnv) || is.null(frame$parentenv)) {
      next
    }
    caught <- base::match(c(ours, "error"), frame$classes, 0L) > 0L
    if (k > 1 && identical(sys.function(k - 1), suppressWarnings)) {
      if (any(frames[[k - 1]]$classes %in% ours)) {
        return("mute")
      }
    } else if (is.null(frame$tryCatchList)) {
      # knitr and testthat also take errors, and need not see a warning at once.
      if (any(caught[1:2]) && !any(caught[3:4])) {
        return("now")
      }
    } else if (any(caught[1:3])) {
      return("now")
    }
  }
  if (getOption("warn") >= 2) "now" else user_call(length(frames) - 1L, frames)
}

# The call through which the user's code reached our function in frame `k`.
user_call <- function(k, frames) {
  parents <- sys.parents()
  package <- parent.env(environment())
  while (parents[[k]] > 0 && parents[[k]] < k) {
    if (!identical(parent.env(frames[[parents[[k]]]]), package)) {
      break
    }
    k <- parents[[k]]
  }
  as_generic_call(sys.call(k), frames[[k]]$.Generic)
}

# R gives a method's call the name of the method, such as `Math.MXNDArray`.
as_generic_call <- function(call, generic) {
  if (is.character(generic) && is.call(call)) {
    call[[1]] <- as.name(generic)
  }
  call
}

# Whether the method that calls this was called straight from one of `functions`. Base R's own code
# sees none of our masks, so this is the only way to set it right.
is_called_from <- function(functions) {
  caller <- sys.parent(2)
  caller > 0 &&
    identical(parent.env(sys.frame(caller)), .BaseNamespaceEnv) &&
    any(vapply(functions, identical, NA, sys.function(caller)))
}

# Whether code of base or stats names the generic of the method that calls this. That is not so when
# it only calls a function that it was given, as lapply() does.
is_called_by_r <- function(generic) {
  caller <- parent.frame(2)
  home <- topenv(caller)
  (identical(home, .BaseNamespaceEnv) || identical(home, asNamespace("stats"))) &&
    identical(sys.call(sys.parent() - 1)[[1]], as.name(generic))
}

# The frame that has the variable `name`, among those of a running function of some package.
frame_with <- function(name, frame) {
  while (is.name(name) && !isNamespace(frame)) {
    if (exists(as.character(name), frame, inherits = FALSE)) {
      return(frame)
    }
    frame <- parent.env(frame)
  }
  NULL
}

# These packages have functions that loop over the elements, rows or groups of an argument.
looping_packages <- c("base", "stats", "matrixStats", "collapse")

# A subscript of ours takes a hundred times as long as R's own. So once a function of those packages
# has taken several from one variable, that variable gets the plain values of `x`. This changes no
# answer, and the rest of the loop runs as it does on plain data.
end_subscript_loop <- function(x, subscripting, caller) {
  home <- topenv(caller)
  if (!isNamespace(home) || !any(environmentName(home) == looping_packages)) {
    return()
  }
  # The array is in a variable, or as in mapply() it is an element of a list in one.
  place <- subscripting[[2]]
  is_element <- is.call(place) && identical(place[[1]], quote(`[[`)) && is.numeric(place[[3]])
  frame <- frame_with(if (is_element) place[[2]] else place, caller)
  if (!is.null(frame)) {
    frame$.mxnd_subscripts <- or_else(frame$.mxnd_subscripts, 0) + 1
    if (frame$.mxnd_subscripts > 8) {
      eval(call("<-", place, fallback(x, subscripting)), frame)
    }
  }
}
