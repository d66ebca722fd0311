# Times the README's example: its likelihood and its fit, in base R and with mxnd.
# Usage: Rscript bench/readme.R
lines <- readLines("README.md")
code <- parse(text = lines[seq(match("```r", lines) + 1, match("```", lines) - 1)])
source("bench/networks/common.R")

# Base R has no gradient to give, so nlminb() takes differences.
versions <- list(base = c(code[c(2, 4)], quote(gradient <- NULL)), mxnd = code[1:5])
for (name in names(versions)) {
  set.seed(1)
  home <- new.env()
  eval(versions[[name]], home)
  value <- median_ms(function() home$nll(c(0.5, 0, 1)), 1)
  fit <- median_ms(function() eval(code[[6]], home), 1)
  estimates <- toString(round(eval(code[[6]], home), 4))
  cat(sprintf(
    "%s: one value in %.1f ms, and the fit in %.0f ms (%s)\n",
    name,
    value,
    fit,
    estimates
  ))
}
