test_that("an allocation that cannot be met is an error, and work goes on", {
  for (ctx in test_contexts()) {
    x <- mx.nd.ones(c(2^21, 1), ctx)
    expect_refused(mx.nd.zeros(c(2^21, 2^21), ctx), "memory", "17.6 TB")
    huge <- x * t(x)
    expect_refused(mx.nd.wait(huge), "memory")
    expect_refused(as.array(huge), "memory")
    expect_identical(huge[[1]], 1)
    expect_identical(sum(x), 2^21)
  }
})

test_that("dead arrays return to the pool, which serves the next ones", {
  for (ctx in test_contexts()) {
    gc()
    before <- mx.memory(release = TRUE)
    expect_identical(before$pooled, 0)
    x <- mx.nd.zeros(2^20, ctx)
    expect_identical(mx.memory()$live - before$live, 2^22)
    rm(x)
    gc()
    expect_identical(mx.memory()[c("live", "pooled")], list(live = before$live, pooled = 2^22))
    expect_identical(length(mx.nd.zeros(2^20 - 3, ctx)) + mx.memory()$pooled, 2^20 - 3)
  }
})

test_that("a loop's dead arrays are collected without a call to gc()", {
  got <- in_new_process(quote({
    x <- mx.nd.zeros(25e6, mx.cpu())
    held <- 0
    for (i in 1:30) {
      x <- mx.nd.wait(x + 1)
      held <- max(held, mx.memory()$live + mx.memory()$pooled)
    }
    c(held = held, value = mean(x))
  }))
  expect_identical(got[["value"]], 30)
  expect_lt(got[["held"]], 7e8)
})

test_that("a loop over large arrays needs few collections, and fewer of older generations", {
  got <- in_new_process(quote({
    by_generation <- function() {
      report <- utils::capture.output(invisible(gc(TRUE, full = FALSE)), type = "message")
      as.integer(strsplit(sub(".* = ([0-9+]+) .*", "\\1", report[[1]]), "+", fixed = TRUE)[[1]])
    }
    x <- mx.nd.zeros(16e6, mx.cpu())
    before <- by_generation()
    for (i in 1:200) {
      # Unlike the result of a cheap step, a new array keeps its buffer until R collects it.
      x <- mx.nd.zeros(16e6, mx.cpu())
    }
    by_generation() - before
  }))
  expect_lt(sum(got), 70)
  expect_lt(got[[3]], got[[2]])
})

test_that("collecting says nothing when R's heap is set larger than the memory at hand", {
  skip_on_os(c("windows", "mac"))
  skip_if(nzchar(Sys.getenv("MXND_SANITIZER")), "compute-sanitizer needs more address space")
  work <- quote({
    options(mxnd.threads = 2)
    x <- mx.nd.zeros(16e6, mx.cpu())
    said <- utils::capture.output(
      for (i in 1:40) {
        x <- mx.nd.wait(x + 1)
      },
      type = "message"
    )
    list(said, mean(x))
  })
  env <- c(R_VSIZE = "8G", OPENBLAS_NUM_THREADS = "1")
  expect_identical(in_new_process(work, env, limit_kb = 2e6), list(character(), 40))
})

test_that("a short loop reuses memory long before its budget is spent", {
  got <- in_new_process(quote({
    x <- mx.nd.zeros(2^18, mx.cpu())
    for (i in 1:80) {
      x <- mx.nd.wait(x + 1)
    }
    c(held = mx.memory()$live + mx.memory()$pooled, value = mean(x))
  }))
  expect_identical(got[["value"]], 80)
  expect_lt(got[["held"]], 55 * 2^20)
})

test_that("a pending sum of many large arrays does not keep them all alive", {
  total <- Reduce(function(total, i) total + mx.nd.ones(2^24, mx.cpu()), 1:8, 0)
  expect_lte(length(mx.nd.explain(total)$inputs), 4)
  expect_identical(mean(total), 8)
})

live_bytes <- function() {
  replicate(2, gc())
  mx.memory()$live
}

test_that("a short result does not keep its large parent alive", {
  skip_on_cran()
  takes <- alist(
    y[1:3, 1], y[, 2], y[5], head(y, 2), y[1:300, 1] * 2, sort(y)[1:3], rev(c(y))[1:9],
    as.array(y[1:9]), mx.nd.slice.axis(y, axis = 0, begin = 0, end = 1), mx.nd.diag(y),
    mx.nd.topk(c(y), k = 2), mx.nd.split(y, 500, along = 2)[[1]]
  )
  for (ctx in test_contexts()) {
    x <- mx.nd.zeros(c(1000, 500), ctx)
    for (take in takes) {
      before <- live_bytes()
      kept <- lapply(1:3, function(i) eval(take, list(y = x + i)))
      expect_lt(live_bytes() - before, 1e6, label = deparse1(take))
      rm(kept)
    }
  }
})

test_that("a loop of `out =` beside base R's reads keeps no copy from each round", {
  for (ctx in test_contexts()) {
    for (dtype in c("float32", "float64")) {
      before <- live_bytes()
      w <- mx.nd.ones(1e5, ctx, dtype)
      for (round in 1:30) {
        mx.nd.negative(w, out = w)
        expect_identical(c(unclass(w) * 1)[[which.max(w)]], (-1)^round)
      }
      expect_lt(live_bytes() - before, 5 * 8e5)
      rm(w)
    }
  }
})

test_that("releasing memory gives middling buffers back to the system", {
  skip_if_not(file.exists("/proc/self/statm"))
  skip_if(nzchar(Sys.getenv("MXND_SANITIZER")), "a sanitizer has its own allocator")
  grown <- in_new_process(quote({
    resident <- function() scan("/proc/self/statm", quiet = TRUE)[[2]] * 4096
    before <- resident()
    many <- lapply(1:3000, function(i) mx.nd.wait(mx.rnorm(25000, ctx = mx.cpu())))
    last <- mx.nd.wait(mx.rnorm(20000, ctx = mx.cpu()))
    rm(many)
    gc()
    mx.memory(release = TRUE)
    resident() - before
  }))
  expect_lt(grown, 1e8)
})
