# Which branches ifelse() must evaluate, without computing its test.

# Returns whether `yes` and `no` are each needed. It is only called if both are mere arithmetic. If
# both can be evaluated and are of one type, it does no harm to take both, and the test can stay
# pending. Otherwise the test is computed to decide.
outcomes_that_matter <- function(test, yes, no) {
  if (is_quiet(same <- typeof(yes) == typeof(no))) {
    if (same && is.atomic(yes) && !is.character(yes) && !is.complex(yes)) {
      return(c(TRUE, TRUE))
    }
    return(unwrap(ffi_outcomes(test, NULL, NULL, NULL), sys.call(sys.parent())))
  }
  taken <- unwrap(ffi_outcomes(test, NULL, NULL, NULL), sys.call(sys.parent()))
  # R would warn that it is evaluating the branch that failed again.
  again <- gettext("restarting interrupted promise evaluation", domain = "R")
  withCallingHandlers(
    force_all(if (taken[[1]]) yes, if (taken[[2]]) no),
    warning = function(cnd) if (conditionMessage(cnd) == again) invokeRestart("muffleWarning")
  )
  taken
}

# Whether `expr` gives no error and no warning of its own. It is abandoned if it does. This takes a
# third of the time of tryCatch().
is_quiet <- function(expr, leave = return(FALSE)) {
  on_warning <- function(cnd) {
    # Apart from that about recycling, our warnings come from earlier work that was just computed.
    if (!inherits(cnd, "mxnd_warning") || startsWith(conditionMessage(cnd), "longer")) leave
  }
  withCallingHandlers(expr, error = function(cnd) leave, warning = on_warning)
  TRUE
}
