# Collecting at every allocation is slow, so this is one short call for each way into Rust.
test_that("results are the same when R collects at every allocation", {
  skip_on_cran()
  skip_if(nzchar(Sys.getenv("MXND_SANITIZER")), "too slow under a sanitizer")
  code <- quote({
    file <- tempfile(fileext = ".params")
    m <- matrix(c(3, 1, NA, 4, 1, 5), 2, dimnames = list(r = c("a", "b"), c = c("x", "y", "z")))
    long <- as.double(1:2000)
    square <- mx.grad(function(k) sum(long * k^2))
    replayed <- mx.compile(function(x, k) list(x, scaled = x * k, slope = square(k)))
    calls <- alist(
      x + t(t(x)) * m, sqrt(-x), !x, round(x, 1), sum(x, na.rm = TRUE), x[2:1, "y"], x[[2]],
      x[x > 2], as.character(x), mx.nd.concat(list(x, x), along = "c"), mx.nd.flip(x, along = 1),
      sqrt(-as.mx.ndarray(long)), which.max(t(as.mx.ndarray(matrix(long, 40), copy = FALSE))),
      `[<-`(x, 1, 2, value = 9), `attr<-`(x, "dim", NULL), `dimnames<-`(x, NULL), aperm(x, 2:1),
      cbind(x, w = 1), c(x, 1), mx.nd.sum(x, along = 1), mx.nd.split(x, 2, along = 1)[[2]],
      mx.nd.slice(x, 1, 3), mx.nd.abs(x, out = x + 0), mx.nd.order(x), mx.nd.row.counts(x),
      unname(x)[, 2], unname(x) %*% 1:3, drop(x[1, , drop = FALSE]), colMeans(x), x %*% t(x),
      as.mx.ndarray(long) * long, unserialize(serialize(x, NULL)),
      mx.nd.from.interface(mx.nd.interface(x), x), mx.nd.explain(x + 1)$steps, mx.info()$threads,
      mx.memory()$devices$device, tryCatch(x + diag(5), error = conditionMessage),
      c(mx.nd.save(list(a = x), file), names(mx.nd.load(file, mmap = TRUE))),
      replayed(x, 2)$scaled, replayed(x, 3)$slope
    )
    x <- mx.nd.array(m)
    run <- function(call) suppressWarnings(unclass(as.array(eval(call))))
    want <- lapply(calls, run)
    compiler::enableJIT(0)
    gctorture(TRUE)
    got <- lapply(calls, run)
    gctorture(FALSE)
    list(got = got, want = want)
  })
  both <- in_new_process(code)
  expect_identical(both$got, both$want)
})

# Options are read while the GPU's pool is borrowed, so a finalizer that freed a GPU buffer then
# would abort the process.
test_that("no finalizer runs while Rust reads R's options", {
  skip_on_cran()
  nested <- in_new_process(quote({
    x <- mx.nd.wait(as.mx.ndarray(matrix(1, 30, 30), mx.cpu()))
    nested <- logical()
    note <- function(object) nested <<- c(nested, mxnd:::ffi_is_nested())
    # R runs finalizers at every thousandth evaluation, so the rounds are of many lengths.
    for (round in 1:150) {
      reg.finalizer(new.env(), note)
      # A collection that an allocation sets off leaves its finalizers waiting.
      gctorture(TRUE)
      numeric(1)
      gctorture(FALSE)
      for (k in seq_len(400 + round)) sum(x)
    }
    nested
  }))
  expect_gt(length(nested), 10)
  expect_false(any(nested))
})
