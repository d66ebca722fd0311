test_contexts <- function() {
  c(list(mx.cpu()), lapply(seq_len(mx.gpu.count()) - 1, mx.gpu))
}

skip_without_gpu <- function() {
  testthat::skip_if(mx.gpu.count() == 0, "no GPU")
}

# Calls `check(ctx)` on each GPU and each SIMD level of the CPU, with the same seed. Even tiny
# arrays are lazy, so that cases small enough to be quick still go through fusion.
on_each_back_end <- function(check, seed = 1) {
  old <- ffi_set_lazy_from(0)
  on.exit(ffi_set_lazy_from(old))
  for (ctx in test_contexts()) {
    for (simd in if (ctx$device == "cpu") mx.info()$simd.available else list(NULL)) {
      withr::with_options(list(mxnd.simd = simd), withr::with_seed(seed, check(ctx)))
    }
  }
}

# The value of `code` in a new R process that has these packages attached.
in_new_process <- function(code, env = character(), attach = "mxnd") {
  script <- withr::local_tempfile(fileext = ".R")
  result <- withr::local_tempfile(fileext = ".rds")
  writeLines(
    deparse(bquote({
      .libPaths(.(.libPaths()))
      for (package in .(attach)) {
        suppressPackageStartupMessages(library(package, character.only = TRUE))
      }
      saveRDS(local(.(code)), .(result))
    })),
    script
  )
  rscript <- file.path(R.home("bin"), "Rscript")
  status <- withr::with_envvar(
    c(env, R_TESTS = ""),
    system2(rscript, shQuote(script), timeout = 300)
  )
  stopifnot(status == 0)
  readRDS(result)
}
