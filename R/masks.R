# Our versions of base R's functions that are not generic, and how they share a search path.

# For each mask, how many of its first arguments decide whether the call is ours.
mask_arguments <- c(
  all.equal = 2, apply = 1, colMeans = 1, colSums = 1, drop = 1, ifelse = 1, match = 2, max.col = 1,
  outer = 2, pmax = Inf, pmin = Inf, pnorm = 1, rank = 1, rowMeans = 1, rowSums = 1, sd = 1,
  sweep = 1, var = 1, which = 1, "%in%" = 2
)

# The S4 generic, but evaluating the arguments before it dispatches on them. S4 would replace an
# error in one of them with an error of its own, and so lose its class.
forcing_first <- function(generic) {
  arguments <- lapply(names(formals(generic))[seq_len(mask_arguments[[generic@generic]])], as.name)
  body <- as.call(c(as.name("{"), arguments, body(generic)))
  forcing <- as.function(c(formals(generic), body), environment(generic))
  attributes(forcing) <- attributes(generic)
  asS4(compiler::cmpfun(forcing))
}

# A mask hides the function of the same name in any package that was attached earlier, as bit64's
# colSums(). Unless that is R's own or shares its S4 methods with ours, the mask must pass on to it.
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
