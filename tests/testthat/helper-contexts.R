test_contexts <- function() {
  c(list(mx.cpu()), lapply(seq_len(mx.gpu.count()) - 1, mx.gpu))
}

skip_without_gpu <- function() {
  testthat::skip_if(mx.gpu.count() == 0, "no GPU")
}

local_default_context <- function(ctx = mx.ctx.default(), env = parent.frame()) {
  old <- mx.ctx.default()
  withr::defer(mx.ctx.default(old), env)
  mx.ctx.default(ctx)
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

# The value of `code` in a new R process that has these packages attached, and perhaps a limit on
# its address space. Because it is run with a timeout, the process gets interrupts even if this one
# ignores them. The timeout only ends a hang, so it leaves room for an emulator or a shared GPU.
in_new_process <- function(code, env = character(), attach = "mxnd", limit_kb = NULL) {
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
  command <- c(file.path(R.home("bin"), "Rscript"), script)
  if (!is.null(limit_kb)) {
    command <- c("sh", "-c", sprintf('ulimit -v %.0f && exec "$0" "$1"', limit_kb), command)
  }
  status <- withr::with_envvar(
    c(env, R_TESTS = ""),
    system2(command[[1]], shQuote(command[-1]), timeout = 1800)
  )
  stopifnot(status == 0)
  readRDS(result)
}

# R CMD check allows two threads.
local_threads <- function(count, env = parent.frame()) {
  limited <- nzchar(Sys.getenv("_R_CHECK_LIMIT_CORES_"))
  withr::local_options(mxnd.threads = if (limited) min(count, 2) else count, .local_envir = env)
}

# Evaluates each call on plain values and on NDArrays in each context, and compares the results.
expect_plain_answers <- function(calls, values, packages) {
  for (package in packages) {
    testthat::skip_if_not_installed(package)
  }
  home <- asNamespace(packages[[1]])
  for (ctx in test_contexts()) {
    for (call in calls) {
      got <- eval(call, lapply(values, as.mx.ndarray, ctx), home)
      want <- eval(call, values, home)
      testthat::expect_equal(plain(got), plain(want), info = deparse1(call))
    }
  }
}
