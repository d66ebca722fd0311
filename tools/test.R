# Runs the R tests against the installed package. An argument is a pattern for the files to run.

# With NOT_CRAN=false, testthat skips the slowest tests and the snapshots, as in R CMD check.
Sys.setenv(NOT_CRAN = Sys.getenv("NOT_CRAN", "true"))
pattern <- commandArgs(trailingOnly = TRUE)
files <- sub("^test-(.*)[.]R$", "\\1", list.files("tests/testthat", "^test-"))
if (length(pattern) > 0 && !any(grepl(pattern, files))) {
  writeLines(sprintf("No file of R tests matches \"%s\".", pattern))
  quit()
}
print(mxnd::mx.info())
results <- as.data.frame(testthat::test_dir(
  "tests/testthat",
  filter = if (length(pattern) > 0) pattern,
  package = "mxnd",
  load_package = "installed",
  reporter = "check",
  stop_on_failure = FALSE
))

# A test that lets a warning out has failed too. The line has the form of cargo's.
failed <- results$failed > 0 | results$error | results$warning > 0
skipped <- results$skipped & !failed
cat(sprintf(
  "test result: %s. %d passed; %d failed; %d ignored\n",
  if (any(failed)) "FAILED" else "ok",
  sum(!failed & !skipped),
  sum(failed),
  sum(skipped)
))
quit(status = any(failed))
