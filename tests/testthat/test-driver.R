# `code` for a new R process, with fixtures/unfit-driver.c as its driver.
with_unfit_driver <- function(version, refusal, code, env = parent.frame()) {
  testthat::skip_on_cran()
  compiler <- Sys.getenv("MXND_TEST_CC", "cc")
  testthat::skip_if_not(Sys.info()[["sysname"]] == "Linux" && nzchar(Sys.which(compiler)))
  driver <- file.path(withr::local_tempdir(.local_envir = env), "libcuda.so.1")
  source <- testthat::test_path("fixtures", "unfit-driver.c")
  macros <- sprintf("-DVERSION=%d -DREFUSAL=%d", version, refusal)
  flags <- c("-shared -fPIC -Wl,-soname,libcuda.so.1", macros)
  stopifnot(system2(compiler, c(flags, "-o", shQuote(driver), shQuote(source))) == 0)
  # A library that is loaded under the driver's name is found before any real one.
  bquote({
    dyn.load(.(driver))
    .(code)
  })
}

try_the_gpu <- quote({
  options(mxnd.gpu.threshold = 10, warn = 2)
  x <- mx.nd.ones(c(40, 40)) + 1
  list(
    auto = list(sum(x %*% x), ctx(x)$device),
    pinned = tryCatch(mx.nd.ones(3, mx.gpu()), error = identity),
    moved = tryCatch(mx.nd.copyto(x, mx.gpu()), error = identity),
    count = mx.gpu.count(),
    info = mx.info()
  )
})

test_that("a driver that cannot run our kernels means the CPU, or one clear error", {
  drivers <- list(
    list(version = 11040, refusal = 222, cause = "too old.*CUDA 11.4.*525"),
    list(version = 12020, refusal = 221, cause = "incomplete.*CUDA_ERROR_OF_THE_TEST"),
    list(version = 12020, refusal = 222, cause = "too old.*CUDA_ERROR_OF_THE_TEST")
  )
  for (driver in drivers) {
    code <- with_unfit_driver(driver$version, driver$refusal, try_the_gpu)
    got <- in_new_process(code)
    expect_identical(got$auto, list(4 * 40^3, "cpu"))
    for (error in got[c("pinned", "moved")]) {
      expect_s3_class(error, "mxnd_error_device")
      expect_match(conditionMessage(error), driver$cause)
    }
    expect_identical(c(got$count, nrow(got$info$gpus), got$info$gpu.auto), c(0L, 0L, NA))
    expect_output(print(got$info), paste0("No GPU.*", driver$cause))
  }
})

test_that("an old driver has no GPUs even before any is used", {
  code <- with_unfit_driver(11080, 222, quote(mx.gpu.count()))
  expect_identical(in_new_process(code), 0L)
})
