on_gpu <- function(field = "live") {
  devices <- mx.memory()$devices
  sum(devices[devices$device == "gpu(0)", field])
}

# Sends all unpinned work to the GPU, which has room for `bytes` more.
local_small_gpu <- function(bytes, env = parent.frame()) {
  testthat::skip_if(mx.gpu.count() == 0, "no GPU")
  gc()
  mx.memory(release = TRUE)
  limit <- on_gpu() + bytes
  withr::local_options(mxnd.gpu.threshold = 0, mxnd.gpu.memory = limit, .local_envir = env)
  limit
}

where <- function(x) {
  sub(".* on ", "", mx.nd.explain(x)$inputs)
}

mib <- 2^18 # values of float32

test_that("a bad limit on the GPU's memory is named", {
  for (bad in list(-1, NA, "1GB", 1:2)) {
    withr::local_options(mxnd.gpu.memory = bad)
    expect_refused(mx.nd.ones(1), "argument", "mxnd.gpu.memory")
  }
})

test_that("the arrays idle longest move to the host, and come back once work on them goes on", {
  limit <- local_small_gpu(14 * 2^20)
  # These come from the host. A computed array could give up its buffer and be computed again, so it
  # would not have to be evicted.
  filled <- function(k) mx.nd.array(rep(k, 4 * mib))
  arrays <- lapply(1:3, filled)
  expect_identical(sum(arrays[[1]]), 4 * mib)
  arrays[[4]] <- filled(4)
  expect_identical(vapply(arrays, where, ""), c("gpu(0)", "cpu(0)", "gpu(0)", "gpu(0)"))
  expect_identical(vapply(arrays, mean, 0), c(1, 2, 3, 4))
  expect_identical(where(arrays[[2]]), "cpu(0)")
  expect_identical(unique(replicate(150, mean(arrays[[2]]))), 2)
  expect_identical(where(arrays[[2]]), "gpu(0)")
  expect_lte(on_gpu() + on_gpu("pooled"), limit)
})

test_that("dead arrays go before idle ones", {
  local_small_gpu(14 * 2^20)
  kept <- mx.nd.ones(4 * mib)
  for (k in 1:10) {
    expect_identical(mean(mx.nd.full(4 * mib, k)), k + 0)
  }
  expect_identical(where(kept), "gpu(0)")
})

test_that("pinned and exported arrays stay, and only pinned work fails", {
  local_small_gpu(14 * 2^20)
  idle <- mx.nd.ones(4 * mib)
  lent <- mx.nd.ones(4 * mib)
  address <- mx.nd.interface(lent)
  pinned <- replicate(2, mx.nd.ones(4 * mib, mx.gpu()), simplify = FALSE)
  expect_identical(where(idle), "cpu(0)")
  expect_refused(mx.nd.ones(4 * mib, mx.gpu()), "memory", "mxnd.gpu.memory")
  expect_refused(mx.nd.wait(pinned[[1]] + 1), "memory")
  total <- mx.nd.wait(idle + lent)
  expect_identical(c(where(total), where(pinned[[1]])), c("cpu(0)", "gpu(0)"))
  expect_identical(c(mean(total), mean(pinned[[1]])), c(2, 1))
  expect_identical(mx.nd.interface(lent), address)
  expect_false(grepl("stream", mx.nd.interface(total)))
})

test_that("work that could never fit says so, and runs on the CPU", {
  local_small_gpu(2^20)
  x <- mx.nd.ones(4 * mib) * 3
  expect_match(mx.nd.explain(x)$reason, "would not fit")
  expect_identical(mean(x), 3)
})

test_that("every primitive gives the CPU's answer under any limit", {
  skip_without_gpu()
  a <- matrix(as.double((seq_len(2^16) * 7919) %% 1009), 2^8)
  want <- every_primitive(as.mx.ndarray(a, mx.cpu()))
  for (arrays in c(0, 0.5, 1.1, 1.6, 2.1, 3.1, 4.1, 6)) {
    local({
      local_small_gpu(arrays * 8 * length(a))
      expect_equal(every_primitive(as.mx.ndarray(a) + 0), want, tolerance = 1e-12)
    })
  }
})

test_that("arrays move between GPUs, each of which has its own pool and kernels", {
  skip_if(mx.gpu.count() < 2, "fewer than two GPUs")
  first <- mx.nd.array(volcano, mx.gpu(0))
  second <- mx.nd.copyto(t(first + 1), mx.gpu(1))
  expect_identical(ctx(second * 2), mx.gpu(1))
  expect_refused(t(first) + second, "device", "mx.nd.copyto")
  expect_identical(as.array(mx.nd.copyto(second * 2, mx.gpu(0)) - t(first)), t(volcano) + 2)
  expect_true(all(c("gpu(0)", "gpu(1)") %in% mx.memory()$devices$device))
})
