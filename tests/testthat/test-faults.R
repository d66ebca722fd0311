# Runs `work` again and again with `count` injected failures, which start later each time, until it
# finishes without meeting one. Returns the classes of the errors. A run that gives a value must
# give the right one.
with_faults <- function(work, driver, count, step = 1L) {
  want <- work()
  on.exit(ffi_plan_faults(FALSE, 0L, 0L))
  seen <- character()
  for (skip in seq(0L, 1e5L, step)) {
    ffi_plan_faults(driver, skip, count)
    got <- tryCatch(work(), mxnd_error = function(cnd) class(cnd)[[1]])
    unspent <- ffi_plan_faults(FALSE, 0L, 0L)
    if (is.character(got)) {
      seen <- union(seen, got)
    } else {
      testthat::expect_equal(got, want, tolerance = 1e-12)
    }
    if (unspent == count) {
      return(seen)
    }
  }
}

a <- matrix(as.double((seq_len(400) * 7919) %% 101), 20)

test_that("wherever host memory runs out, that is the error, and nothing is harmed or leaked", {
  skip_on_cran()
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(a, ctx)
    file <- withr::local_tempfile(fileext = ".npz")
    work <- function() {
      mx.nd.save(t(x) + 1, file)
      every_primitive(mx.nd.load(file)[[1]] + unserialize(serialize(x, NULL)))
    }
    gc()
    before <- mx.memory()$live
    expect_identical(with_faults(work, FALSE, 1000L), "mxnd_error_memory")
    expect_identical(as.array(x), a)
    expect_identical(as.array(mx.nd.load(file)[[1]]), t(a) + 1)
    gc()
    expect_lte(mx.memory()$live, before + 8 * length(a) * 1.1)
  }
})

test_that("wherever the driver fails, that is the error, and work goes on", {
  skip_without_gpu()
  x <- as.mx.ndarray(a, mx.gpu())
  work <- function() {
    mx.memory(release = TRUE)
    every_primitive(x + a)
  }
  expect_identical(with_faults(work, TRUE, 1L, step = 3L), "mxnd_error_device")
  expect_identical(as.array(x), a)
})
