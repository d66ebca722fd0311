# Densities, distribution functions and quantiles, and the special functions that take their
# arguments in the same way. Each method is generated from the formals of base R's function, and
# makes one call of Rust. Base R takes the call if Rust declines, `ncp` is given, or a parameter is
# missing.

# Alternative parameters, such as `scale` for `rate`. Each may replace the formal before it.
other_parameters <- c(dgamma = "scale", pgamma = "scale", dnbinom = "mu", pnbinom = "mu")

# Code that calls Rust's formula `name` on `operands`, if the arguments `needed` are given and those
# that are `barred` are not. Otherwise it runs `fallback`.
distribution_call <- function(name, formals, operands, needed, barred, fallback = NULL) {
  option <- function(names, default) {
    c(lapply(intersect(names, names(formals)), as.name), default)[[1]]
  }
  work <- bquote(unwrap(.Call(
    wrap__ffi_distribution,
    .(name),
    .(as.call(lapply(c("list", operands), as.name))),
    .(option("lower.tail", TRUE)),
    .(option(c("log", "log.p"), FALSE))
  )))
  tests <- c(
    lapply(needed, function(arg) bquote(!missing(.(as.name(arg))))),
    lapply(barred, function(arg) bquote(missing(.(as.name(arg)))))
  )
  test <- Reduce(function(a, b) call("&&", a, b), tests)
  if (is.null(test)) work else call("if", test, work, fallback)
}

distribution_method <- function(name, package) {
  base <- call("::", as.name(package), as.name(name))
  formals <- formals(eval(base))
  other <- unname(other_parameters[names(other_parameters) == name])
  barred <- c(intersect("ncp", names(formals)), other)
  operands <- setdiff(names(formals), c(barred, "lower.tail", "log", "log.p"))
  needed <- Filter(function(arg) !nzchar(deparse(formals[[arg]])), operands[-1])
  fallback <- if (length(other) > 0) {
    own <- c(operands[1:2], other)
    distribution_call(paste0(name, "_", other), formals, own, own[-1], operands[[3]])
  }
  body <- bquote({
    result <- .(distribution_call(name, formals, operands, needed, barred, fallback))
    if (is.null(result)) by_base(.(base), array = TRUE) else result
  })
  as.function(c(formals, body), topenv())
}

# Runs when the package is installed, before the masks are made.
define_distributions <- function(where) {
  functions <- list(stats = names(natives$Distributions), base = c("atan2", "lchoose", "lbeta"))
  for (package in names(functions)) {
    for (name in functions[[package]]) {
      assign(paste0("native_", name), distribution_method(name, package), where)
    }
  }
}
