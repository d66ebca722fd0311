# Base R's functions that put numbers into intervals.

# The number of the interval among `breaks` that each of `x` lies in, as a vector. With `bins`,
# values outside the breaks give NA.
intervals <- function(x, breaks, left_open, closed, bins, call = sys.call(sys.parent())) {
  unwrap(ffi_interval(x, breaks, left_open, closed, bins), call)
}

is_ascending <- function(x) {
  !anyNA(x) && !any(x[-1] < x[-length(x)])
}

native_findInterval <- function(
  x,
  vec,
  rightmost.closed = FALSE,
  all.inside = FALSE,
  left.open = FALSE
) {
  are_flags <- is_flag(rightmost.closed) && is_flag(all.inside) && is_flag(left.open)
  are_numbers <- is_numbers(x) && is_numbers(vec) && length(vec) > 1 && length(x) > 0
  if (!are_flags || !are_numbers || !is_ascending(vec)) {
    return(by_base(base::findInterval, array = TRUE))
  }
  result <- intervals(beside_ours(x, vec), vec, left.open, rightmost.closed, FALSE)
  if (all.inside) pmin(pmax(result, 1L), length(vec) - 1L) else result
}

# The breaks of `count` equal intervals between the `limits`. The two outer breaks are moved out by
# a thousandth of the range.
even_breaks <- function(limits, count) {
  breaks <- seq.int(limits[[1]], limits[[2]], length.out = floor(count) + 1)
  replace(breaks, c(1, length(breaks)), limits + c(-1, 1) * diff(limits) / 1000)
}

#' @export
cut.MXNDArray <- function(x, breaks, labels = NULL, include.lowest = FALSE, right = TRUE, ...) {
  refuse_along("cut", ...)
  force_all(labels, include.lowest, right, ...)
  breaks <- plain(breaks)
  are_given <- length(breaks) > 1
  is_usual <- is.numeric(x) && length(x) > 0 && is_flag(include.lowest) && is_flag(right)
  if (is_usual && is_count(breaks, 2) && all(is.finite(limits <- finite_limits(x)))) {
    breaks <- if (limits[[1]] < limits[[2]]) even_breaks(as.double(limits), breaks) else breaks
  }
  cut_plain <- function(values) cut(values, breaks, labels, include.lowest, right, ...)
  if (!is_usual || !is.numeric(breaks) || is.object(breaks) || sum(!is.na(breaks)) < 2) {
    return(via_base(cut_plain(fallback(x)), "argument"))
  }
  sorted <- sort(as.double(breaks))
  # Base R checks the arguments and words the levels. Intervals with one label share a level.
  model <- via_base(cut_plain(if (right) sorted[-1] else sorted[-length(sorted)]), "argument")
  # A float32 that `==` finds equal to a break lies exactly on it.
  edges <- if (are_given && is_narrow(x)) as_float32(sorted) else sorted
  bins <- intervals(x, edges, right, include.lowest, TRUE)
  if (!is.factor(model)) {
    return(bins)
  }
  if (nlevels(model) < length(model)) {
    bins <- at(like(as.integer(model), x), bins)
  }
  `attributes<-`(values(bins), attributes(model))
}

# The least and greatest value that is present. They are infinite if there is none.
finite_limits <- function(x) {
  c(min(x, Inf, na.rm = TRUE), max(x, -Inf, na.rm = TRUE))
}

# The arguments of hist() that only say how to draw it.
drawing_arguments <- c(
  "main", "xlab", "ylab", "xlim", "ylim", "col", "border", "freq", "labels", "axes", "add", "las"
)

#' @exportS3Method graphics::hist
hist.MXNDArray <- function(
  x,
  breaks = "Sturges",
  ...,
  include.lowest = TRUE,
  right = TRUE,
  plot = TRUE
) {
  name <- deparse1(substitute(x), "\n")
  is_usual <- is.numeric(x) && is_flag(include.lowest) && is_flag(right) && is_flag(plot)
  only_draws <- sum(...names() %in% drawing_arguments) == ...length() && (plot || !...length())
  result <- if (is_usual && only_draws) histogram(x, plain(breaks), include.lowest, right)
  if (is.null(result)) {
    # Base R names the histogram after its argument.
    settings <- list(plain(breaks), include.lowest = include.lowest, right = right, plot = plot)
    call <- bquote(graphics::hist(.(as.name(name)), ..(settings), ...), splice = TRUE)
    named <- stats::setNames(list(fallback(x)), name)
    result <- via_base(eval(call, named, environment()), "argument")
    result$xname <- name
  } else {
    result$xname <- name
    if (plot) graphics::plot(result, ...)
  }
  if (plot) invisible(result) else result
}

# What hist() gives, or NULL if base R has to choose the breaks from all the values.
histogram <- function(x, breaks, include.lowest, right, call = sys.call(sys.parent())) {
  x <- shaped(x)
  count <- sum(is.finite(x))
  if (count < 2 || !(is.numeric(breaks) || identical(breaks, "Sturges"))) {
    return(NULL)
  }
  if (count < length(x)) {
    x <- replace(x, is.infinite(x), NA)
  }
  # The two extremes are enough for base R to choose the breaks, or to check that they span all.
  limits <- range(x, na.rm = TRUE)
  wanted <- if (is.numeric(breaks)) breaks else ceiling(log2(count) + 1)
  result <- via_base(
    graphics::hist(limits, wanted, include.lowest = include.lowest, right = right, plot = FALSE),
    "argument",
    call = call
  )
  # As ?hist says, a value that is very near a break counts as lying on it.
  widths <- as.double(diff(result$breaks))
  typical <- if (length(widths) > 4) stats::median(widths) else min(widths[widths > 0])
  nudge <- 1e-7 * if (length(widths) > 2) typical else diff(limits)
  sides <- rep(if (right) 1 else -1, length(result$breaks))
  if (include.lowest) {
    sides[[if (right) 1 else length(sides)]] <- -sides[[1]]
  }
  bins <- intervals(x, result$breaks + sides * nudge, right, include.lowest, TRUE, call)
  result$counts <- unwrap(ffi_tabulate(bins, length(widths)), call)
  result$density <- result$counts / (count * widths)
  result
}
