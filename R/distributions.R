native_pnorm <- function(q, mean = 0, sd = 1, lower.tail = TRUE, log.p = FALSE) {
  is_number <- function(x) is.numeric(x) && length(attributes(x)) == 0 && is_count(x, -Inf)
  usual <- nargs() == 1 ||
    (is_number(mean) && is_number(sd) && sd > 0 && is_flag(lower.tail) && is_flag(log.p))
  if (!usual || is_foreign(q) || length(q) == 0) {
    return(on_host(q, stats::pnorm, plain(mean), plain(sd), lower.tail, log.p))
  }
  z <- if (mean == 0 && sd == 1 && is.double(q)) q else (q - as.double(mean)) / sd
  elementwise(if (log.p) "log_pnorm" else "pnorm", if (lower.tail) z else -z)
}
