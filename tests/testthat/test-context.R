test_that("contexts have MXNet's fields", {
  expect_identical(unclass(mx.gpu(3)), list(device = "gpu", device_id = 3L, device_typeid = 2L))
  expect_identical(unclass(mx.cpu()), list(device = "cpu", device_id = 0L, device_typeid = 1L))
  expect_true(is.mx.context(mx.auto()))
  expect_false(is.mx.context("cpu"))
  expect_identical(as.array(mx.nd.ones(1, mx.cpu(1)) + mx.nd.ones(1, mx.cpu(0))), 2)
  expect_refused(mx.nd.ones(1, "cpu"), "device", "mx.cpu")
})

test_that("the default context starts as auto and can be set", {
  expect_identical(mx.ctx.default(), mx.auto())
  for (ctx in test_contexts()) {
    local_default_context(ctx)
    expect_refused(mx.ctx.default(1), "device", "new")
    expect_identical(mx.ctx.default(), ctx)
    expect_identical(ctx(mx.nd.sum(volcano)), ctx)
    expect_match(mx.nd.explain(mx.nd.ones(1))$reason, "pins")
  }
})

test_that("an absent GPU is a device error under CUDA's name for it", {
  absent <- mx.gpu(mx.gpu.count())
  expect_refused(mx.nd.zeros(2, absent), "device", "CUDA_ERROR_")
  expect_refused(as.mx.ndarray(numeric(), absent), "device", "CUDA_ERROR_")
  expect_refused(mx.nd.copyto(mx.nd.ones(2), absent), "device", "CUDA_ERROR_")
})

test_that("without a GPU, large work runs on the CPU silently", {
  got <- in_new_process(
    env = c(CUDA_VISIBLE_DEVICES = "-1"),
    quote({
      options(warn = 2, mxnd.gpu.threshold = 0)
      x <- mx.nd.ones(1000) + 1
      list(mx.gpu.count(), ctx(x)$device, sum(x))
    })
  )
  expect_identical(got, list(0L, "cpu", 2000))
})

test_that("options take effect at once, and bad ones are named", {
  withr::with_options(list(mxnd.threads = 3, mxnd.gpu.threshold = Inf), {
    expect_identical(
      mx.info()[c("threads", "gpu.threshold")],
      list(threads = 3L, gpu.threshold = Inf)
    )
  })
  expect_identical(nrow(mx.info()$gpus), mx.gpu.count())
  for (bad in list(
    list(mxnd.threads = 0),
    list(mxnd.gpu.threshold = "big"),
    list(mxnd.simd = "mmx")
  )) {
    withr::with_options(bad, expect_refused(mx.nd.ones(1), "argument", names(bad)))
  }
})

test_that("mx.auto() computes 50 million values on the GPU, and volcano on the CPU", {
  skip_without_gpu()
  a <- rep_len(c(1, 2, 3, 4), 5e7)
  for (x in list(mx.nd.array(a), as.mx.ndarray(a))) {
    y <- mx.nd.wait(x * 2)
    expect_match(mx.nd.explain(y)$inputs, "on gpu\\(0\\)")
    expect_identical(ctx(y), mx.gpu())
    expect_identical(ctx(mx.nd.sum(y) + 1), mx.gpu())
    expect_identical(sum(y), 2.5e8)
    expect_true(identical(as.vector(y), a * 2))
  }
  small <- mx.nd.wait(mx.nd.array(volcano) * 2)
  expect_match(mx.nd.explain(small)$inputs, "on cpu\\(0\\)")
  withr::local_options(mxnd.gpu.threshold = length(volcano))
  expect_match(mx.nd.explain(mx.nd.wait(small + 1))$inputs, "on gpu\\(0\\)")
})

test_that("mx.auto() moves a smaller array once work on it goes on", {
  skip_without_gpu()
  mx.nd.wait(mx.nd.ones(1, mx.gpu()))
  after <- function(rounds, n = 2^19) {
    x <- mx.nd.zeros(n)
    for (round in seq_len(rounds)) {
      x <- mx.nd.wait(x + 1)
    }
    expect_identical(range(as.vector(x)), c(rounds, rounds))
    ctx(x)$device
  }
  expect_identical(c(after(2), after(50)), c("cpu", "gpu"))
  expect_identical(c(after(50, 2^15), after(50, 2^16)), c("cpu", "gpu"))
  withr::local_options(mxnd.gpu.threshold = 2^20)
  expect_identical(after(50), "cpu")
})

test_that("the work that made a plain array does not send its copy to the GPU", {
  skip_without_gpu()
  mx.nd.wait(mx.nd.ones(1, mx.gpu()))
  plain <- as.array(mx.runif(2^18, ctx = mx.cpu(), dtype = "float64"))
  expect_identical(ctx(mx.nd.array(plain) + 1), mx.cpu())
})

test_that("pinned devices do not mix, and an unpinned array follows", {
  skip_without_gpu()
  on_cpu <- mx.nd.array(volcano, mx.cpu())
  on_gpu <- mx.nd.copyto(on_cpu, mx.gpu())
  expect_refused(on_cpu + on_gpu, "device", "mx.nd.copyto")
  expect_identical(ctx(on_gpu + mx.nd.array(volcano)), mx.gpu())
  mixed <- mx.nd.copyto(on_gpu, mx.auto())
  withr::with_options(list(mxnd.gpu.threshold = 0), mixed <- mx.nd.wait(mixed + 0))
  expect_identical(ctx(mixed), mx.gpu())
  expect_identical(ctx(on_cpu + mixed), mx.cpu())
  expect_identical(as.array(on_cpu + mixed), 2 * volcano)
  expect_identical(as.array(mx.nd.copyto(t(on_gpu + 1), mx.cpu())), t(volcano) + 1)
})

test_that("new numbers and extents reuse a GPU kernel", {
  skip_without_gpu()
  run <- function(n) as.array(mx.nd.ones(c(n, 4), mx.gpu()) * n + seq_len(n))
  run(300)
  before <- ffi_kernel_count()
  for (n in 301:310) {
    expect_identical(run(n), matrix(n + seq_len(n) + 0, n, 4))
  }
  expect_identical(ffi_kernel_count(), before)
})
