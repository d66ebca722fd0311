cumulative <- function(x, generic) {
  names <- names(x)
  result <- running(shaped(x), sub("cum", "", generic, fixed = TRUE))
  if (is.null(result)) on_host(x, get(generic, baseenv())) else shaped(result, NULL, names)
}

# Running totals down the first dimension, of base R's type. NULL if an integer sum overflows,
# which base R follows with NA and a warning of its own.
running <- function(x, name) {
  totals <- accumulate(x, name)
  if (name == "prod" || is_float(x)) {
    cast(totals, real_type(x))
  } else if (name != "sum" || is.double(x)) {
    totals
  } else if (fits_integer(totals)) {
    cast(totals, "int32")
  }
}

fits_integer <- function(x) {
  max(abs(x), 0, na.rm = TRUE) <= .Machine$integer.max
}
