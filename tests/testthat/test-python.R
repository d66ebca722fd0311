test_that("NumPy reads our memory in any layout, and cannot write to it", {
  python_module("numpy")
  withr::local_seed(1)
  for (dtype in setdiff(c(na_types, types_without_na), "bfloat16")) {
    a <- array(sample(0:1, 60, TRUE), 3:5)
    x <- scrambled(a, mx.cpu(), dtype)[, 4:1, ]
    got <- python("(str(x.ctypes.data), x.dtype.name, x.flags.writeable, x.astype('f8'))", x = x)
    expect_identical(got, list(address_of(x), dtype, FALSE, a[, 4:1, ] + 0))
  }
  expect_refused(reticulate::r_to_py(as.mx.ndarray(c(TRUE, NA))), "dtype", "NA")
})

test_that("each side keeps the other's memory alive, and then lets go", {
  python_module("numpy")
  gc()
  before <- mx.memory()$live
  theirs <- reticulate::r_to_py(mx.nd.ones(1e6, mx.cpu()) + 1)
  values <- python("np.full(10**6, 3.0)", convert = FALSE)
  watch <- python_module("weakref")$ref(values)
  ours <- t(as.mx.ndarray(values, copy = FALSE))
  rm(values)
  replicate(3, gc())
  mx.nd.wait(mx.nd.ones(1e6, mx.cpu()) + 8)
  expect_identical(c(python("float(x.sum())", x = theirs), sum(ours)), c(2e6, 3e6))
  rm(theirs, ours)
  replicate(4, gc())
  expect_true(python("watch() is None", watch = watch))
  expect_lt(mx.memory()$live - before, 1e6)
})

test_that("views show Python's writes, and results do not", {
  values <- python("np.zeros((400, 300))", convert = FALSE)
  x <- as.mx.ndarray(values, copy = FALSE)
  expect_identical(address_of(x), python("str(x.ctypes.data)", x = values))
  packer <- mx.nd.arraypacker()
  packer$push(x)
  turned <- t(x)
  views <- list(
    x,
    turned,
    x[2:3, ],
    mx.nd.slice(x, 0, 1),
    as.mx.ndarray(x, mx.auto(), copy = FALSE)
  )
  results <- list(x * 2, +x, as.array(turned), as.array(as.mx.ndarray(t(turned))), x[1, 1], c(x))
  results <- c(results, list(mx.nd.copyto(x, mx.cpu()), mx.nd.array(x), mx.nd.identity(x)))
  results <- c(results, list(as.vector(turned), mx.nd.cast(x, "float64"), replace(x, 1, 0)))
  withr::local_options(mxnd.gpu.threshold = 0)
  expect_identical(vapply(views, max, 0), rep(0, 5))
  python("x.fill(1)", x = values)
  expect_identical(vapply(views, min, 0), rep(1, 5))
  expect_identical(
    vapply(c(results, packer$get.nd), function(x) max(if (is.function(x)) x() else x), 0),
    rep(0, 13)
  )
})

test_that("we never write to Python's memory", {
  values <- python("np.zeros(5000)", convert = FALSE)
  x <- y <- as.mx.ndarray(values, copy = FALSE)
  x[1] <- 1
  mx.nd.exp(y, out = y)
  expect_identical(c(sum(x), sum(y), python("float(x.sum())", x = values)), c(1, 5000, 0))
  frozen <- as.mx.ndarray(
    python("np.broadcast_to(np.ones(3), (2, 3))", convert = FALSE),
    copy = FALSE
  )
  expect_refused(mx.nd.exp(frozen, out = frozen), "argument", "read-only")
})

test_that("NumPy's other kinds of array come in, or are refused in words", {
  take <- function(code) as.mx.ndarray(python(code, convert = FALSE))
  expect_same(take("np.arange(6, dtype='>i2').reshape(2, 3)[::-1]"), rbind(3:5, 0:2))
  expect_same(take("np.ma.array([1, 2, 3], 'u1', mask=[0, 1, 0])"), array(c(1L, NA, 3L)))
  expect_same(take("np.float32(2.5)"), 2.5)
  expect_same(mx.nd.sum(python("np.ones((2, 3))", convert = FALSE), along = 1), array(c(2, 2, 2)))
  expect_refused(take("np.array(['a'])"), "dtype", "strings")
  expect_refused(take("{}"), "dtype", "objects")
})

test_that("PyTorch's tensors come in through DLPack, on any device", {
  torch <- python_module("torch")
  for (ctx in test_contexts()) {
    device <- if (ctx$device == "cpu") "cpu" else paste0("cuda:", ctx$device_id)
    for (dtype in c("float32", "bfloat16", "int64", "uint8")) {
      code <- sprintf(
        "torch.arange(24, device=device).to(torch.%s).view(2, 3, 4)[:, 1:, ::2]",
        dtype
      )
      x <- as.mx.ndarray(python(code, torch = torch, device = device, convert = FALSE))
      expect_identical(list(mx.nd.dtype(x), ctx(x)), list(dtype, ctx))
      expect_same(x + 0, aperm(array(0:23 + 0, 4:2))[, 2:3, c(1, 3)])
    }
    tensor <- torch$ones(3L, device = device, requires_grad = TRUE)
    expect_identical(
      address_of(as.mx.ndarray(tensor, copy = FALSE)),
      python("str(x.data_ptr())", x = tensor)
    )
    x <- mx.nd.array(volcano, ctx)
    seen <- python("(str(t.data_ptr()), t.cpu().numpy())", t = torch$from_dlpack(x))
    expect_identical(seen, list(address_of(x), volcano))
  }
})

test_that("CuPy sees our pointer, and we see its", {
  skip_without_gpu()
  cp <- python_module("cupy")
  x <- t(mx.nd.array(volcano, mx.gpu()) + 1)
  seen <- python("(str(x.data.ptr), x.get())", x = x)
  expect_identical(seen, list(address_of(x), t(volcano) + 1))
  values <- python("cp.arange(12.).reshape(3, 4)[::-1, 1:]", cp = cp, convert = FALSE)
  y <- as.mx.ndarray(values, copy = FALSE)
  expect_identical(
    list(ctx(y), address_of(y)),
    list(mx.gpu(), python("str(x.data.ptr)", x = values))
  )
  doubled <- y * 2
  expect_identical(as.array(y), python("x.get()", x = values))
  python("x.fill(0)", x = values)
  expect_identical(c(sum(as.array(y)), sum(y), sum(doubled)), c(0, 0, 108))
})

test_that("work that is still queued on either side comes first", {
  skip_without_gpu()
  cp <- python_module("cupy")
  torch <- python_module("torch")
  slow_fill <- cp$ElementwiseKernel(
    "",
    "float32 y",
    "long long t = clock64(); while (clock64() - t < 400000000); y = 7",
    "slow_fill"
  )
  stream <- cp$cuda$Stream(non_blocking = TRUE)
  for (route in c("dlpack", "interface")) {
    values <- cp$zeros(64L, "float32")
    cp$cuda$Device()$synchronize()
    with(stream, {
      slow_fill(values)
      json <- python("__import__('json').dumps(x.__cuda_array_interface__)", x = values)
      expect_false(python("stream.done", stream = stream))
      x <- if (route == "dlpack") as.mx.ndarray(values) else mx.nd.from.interface(json, values)
    })
    expect_identical(range(x), c(7, 7))
  }
  with(torch$cuda$stream(torch$cuda$Stream()), {
    tensor <- torch$zeros(64L, device = "cuda")
    torch$cuda$`_sleep`(400000000L)
    x <- as.mx.ndarray(tensor$add_(7))
  })
  expect_identical(range(x), c(7, 7))
  ones <- mx.nd.ones(c(8192, 8192), mx.gpu())
  with(stream, expect_identical(python("float(x.min())", x = ones %*% ones), 8192))
})
