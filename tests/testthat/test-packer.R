test_that("batches of any layout are joined along the last dimension", {
  on_each_back_end(function(ctx) {
    for (i in 1:20) {
      lead <- random_dims(sample(0:3, 1))
      batches <- lapply(sample(0:5, 4), function(extent) random_array(c(lead, extent)))
      packer <- mx.nd.arraypacker()
      for (batch in batches) {
        packer$push(scrambled(batch, ctx, "float32") * 1)
      }
      total <- sum(vapply(batches, function(batch) rev(dim(batch))[[1]], integer(1)))
      expect_same(packer$get.nd(), array(unlist(batches), c(lead, total)))
      expect_identical(mx.nd.dtype(packer$get.nd()), "float32")
      expect_identical(ctx(packer$get.nd()), ctx)
    }
  })
})

test_that("get() gives plain values, and pushing can go on", {
  packer <- mx.nd.arraypacker()
  expect_identical(packer$get(), numeric())
  packer$push(c(TRUE, NA))
  packer$push(2:3)
  first <- packer$get()
  packer$push(0.1)
  expect_identical(first, c(1L, NA, 2L, 3L))
  expect_identical(packer$get(), c(1, NA, 2, 3, 0.1))
})

test_that("a refused push leaves the packer whole", {
  packer <- mx.nd.arraypacker()
  packer$push(matrix(1:6, 2))
  expect_refused(packer$push(matrix(1:6, 3)), "shape", "3 x 2, but the packer holds 2 x 3")
  expect_refused(packer$push(1:2), "shape")
  expect_refused(packer$push(array(1, c(2, 1, 1))), "shape")
  expect_refused(packer$push(matrix("a", 2)), "dtype")
  packer$push(matrix(7:8))
  expect_identical(packer$get(), matrix(1:8, 2))
})

test_that("later writes to a pushed array do not change the packer", {
  for (ctx in test_contexts()) {
    x <- mx.nd.ones(2000, ctx)
    a <- rep(2, 2000)
    packer <- mx.nd.arraypacker()
    packer$push(x)
    packer$push(a)
    mx.nd.sum(matrix(5, 1, 2000), along = 1, out = x)
    a[[1]] <- 9
    mx.nd.sum(matrix(5, 1, 4000), along = 1, out = packer$get.nd())
    expect_identical(packer$get(), rep(c(1, 2), each = 2000))
  }
})

test_that("a pushed slice does not keep its parent alive", {
  packer <- mx.nd.arraypacker()
  gc()
  before <- mx.memory()$live
  packer$push(mx.nd.slice(mx.nd.ones(c(10, 1e5)), 0, 1))
  gc()
  expect_lt(mx.memory()$live - before, 1000)
  expect_identical(packer$get(), matrix(1, 10))
})

test_that("a saved packer says that it is lost", {
  expect_refused(unserialize(serialize(mx.nd.arraypacker(), NULL))$push(1), "format", "get.nd")
})
