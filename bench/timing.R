# Shared by the scripts in this folder.

now <- function() {
  as.double(Sys.time())
}

# The mean of a sustained loop, so that allocation and the collector count. Each result is computed,
# and kept until the next one is. The clock is read between batches of growing length.
milliseconds <- function(work, seconds, wait = mxnd::mx.nd.wait, warm_rounds = 12) {
  loop <- function(seconds, least = 1) {
    kept <- list(NULL)
    rounds <- 0
    start <- now()
    repeat {
      for (round in seq_len(rounds %/% 4 + 1)) {
        kept[[1]] <- wait(work())
      }
      rounds <- rounds + round
      if (now() - start >= seconds && rounds >= least) {
        return(1000 * (now() - start) / rounds)
      }
    }
  }
  # The first round compiles, on a GPU, and those after it fill the pools.
  loop(0)
  loop(seconds / 2, warm_rounds)
  loop(seconds)
}

# The value of `name=value` among the script's arguments.
argument <- function(name, default) {
  given <- grep(paste0("^", name, "="), commandArgs(TRUE), value = TRUE)
  if (length(given) == 0) default else methods::as(sub("^[^=]*=", "", given[[1]]), class(default))
}

# Prints the columns as a Markdown table.
show_table <- function(...) {
  cells <- cbind(...)
  rows <- rbind(colnames(cells), "---", cells)
  writeLines(c("", paste("|", apply(rows, 1, paste, collapse = " | "), "|"), ""))
}

digits <- function(x) {
  ifelse(is.na(x), "", trimws(formatC(signif(x, 3), format = "fg", digits = 3)))
}

rscript <- function(...) {
  system2(file.path(R.home("bin"), "Rscript"), c(...), stdout = TRUE)
}
