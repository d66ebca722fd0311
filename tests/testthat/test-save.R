test_that("saving keeps values, dtype, attributes and context", {
  for (ctx in test_contexts()) {
    for (dtype in c(na_types, types_without_na)) {
      x <- t(mx.nd.array(sample_values(dtype), ctx, dtype))
      y <- unserialize(serialize(x, NULL))
      expect_true(identical(plain(t(y)), plain(t(x))))
      expect_identical(list(mx.nd.dtype(y), ctx(y)), list(dtype, ctx))
    }
    pending <- mx.nd.array(volcano, ctx) + 1
    expect_identical(as.array(unserialize(serialize(pending, NULL)) - 1), volcano)
  }
})

test_that("version 1 of the saved state opens", {
  arrays <- readRDS(test_path("fixtures", "state-v1.rds"))
  expect_setequal(names(arrays), c(na_types, types_without_na))
  for (dtype in names(arrays)) {
    expect_identical(mx.nd.dtype(arrays[[dtype]]), dtype)
    want <- sample_values(dtype)
    storage.mode(want) <- typeof(arrays[[dtype]])
    expect_true(identical(as.array(arrays[[dtype]]), want))
  }
})

test_that("a saved array opens in a new process that has no GPU", {
  file <- withr::local_tempfile()
  saveRDS(lapply(test_contexts(), function(ctx) mx.nd.array(volcano, ctx)), file)
  code <- bquote(lapply(readRDS(.(file)), function(x) list(ctx(x)$device, as.array(x + 0))))
  for (got in in_new_process(code, c(CUDA_VISIBLE_DEVICES = "-1"))) {
    expect_identical(got, list("cpu", volcano))
  }
})

test_that("plain results are saved without any trace of mxnd", {
  saved <- serialize(as.array(mx.nd.ones(1e5)), NULL)
  expect_length(grepRaw("mxnd", saved), 0)
  expect_identical(unserialize(saved), rep(1, 1e5))
})

test_that("damaged or newer state is refused", {
  text <- rawToChar(serialize(mx.nd.ones(3), NULL, ascii = TRUE))
  edited <- function(from, to) unserialize(charToRaw(sub(from, to, text, fixed = TRUE)))
  expect_refused(edited("float32", "float31"), "format", "damaged")
  expect_refused(edited("float32", "float64"), "format", "damaged")
  expect_refused(edited("float32", "float16") + 1, "format", "damaged")
  expect_refused(edited("19\n4\n13\n1\n1\n", "19\n4\n13\n1\n2\n"), "format", "newer")
})

test_that("a forked child computes on the CPU, after threads and CUDA were used", {
  skip_on_os("windows")
  for (ctx in test_contexts()) {
    sum(mx.nd.ones(2^22, ctx))
  }
  x <- mx.nd.ones(2^23, mx.cpu())
  results <- parallel::mclapply(1:2, mc.cores = 2, function(i) {
    gc()
    list(sum(x * i), mx.nd.slice(mx.nd.ones(2^23) + i, 0, 2))
  })
  expect_identical(results[[2]][[1]], 2^24)
  expect_identical(as.array(results[[2]][[2]]), c(3, 3))
})

test_that("a forked child cannot reach an array that is only on the GPU", {
  skip_without_gpu()
  x <- mx.nd.ones(10, mx.gpu())
  errors <- parallel::mclapply(
    list(sum, as.array, function(x) x[[1]]),
    mc.cores = 2,
    function(read) {
      tryCatch(read(x), mxnd_error_device = conditionMessage)
    }
  )
  expect_match(unlist(errors), "mx.nd.copyto", all = TRUE)
  expect_identical(sum(x), 10)
})
