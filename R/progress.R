# Reports on `count` blocks once they have taken `delay` seconds: on one line at a console, and
# otherwise on a new one every ten seconds. `show(done)` may be called at any rate.
new_progress <- function(count, wanted, delay = 2, unit = "blocks") {
  clock <- function() proc.time()[["elapsed"]]
  start <- clock()
  state <- list2env(list(due = if (wanted) start + delay else Inf, shown = FALSE))
  show <- function(done) {
    now <- clock()
    if (now < state$due && !(state$shown && done == count)) {
      return()
    }
    state$due <- now + if (interactive()) 0.25 else 10
    state$shown <- TRUE
    left <- (now - start) / done * (count - done)
    text <- sprintf("mxnd: %d of %d %s in %.0f s", done, count, unit, now - start)
    if (done > 0 && done < count) {
      text <- sprintf("%s, about %.0f s left", text, left)
    }
    if (interactive()) message("\r", format(text, width = 60), appendLF = FALSE) else message(text)
  }
  list(show = show, close = function() if (state$shown && interactive()) message())
}
