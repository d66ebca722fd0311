test_that("a producer is asked for the versioned struct, and its read-only flag holds", {
  # NumPy exports a read-only array in no other form.
  values <- python("np.broadcast_to(np.arange(3.), (2, 3))", convert = FALSE)
  frozen <- dlpack_producer("lambda self, **keys: values.__dlpack__(**keys)", values)
  x <- as.mx.ndarray(frozen, copy = FALSE)
  expect_same(x, rbind(0:2, 0:2) + 0)
  expect_same(as.mx.ndarray(frozen), rbind(0:2, 0:2) + 0)
  expect_refused(mx.nd.exp(x, out = x), "argument", "read-only")
})

test_that("a producer from before DLPack 1.0 is read too", {
  values <- python("np.arange(3.)", convert = FALSE)
  for (arguments in c("stream=None", "**keys")) {
    old <- dlpack_producer(sprintf("lambda self, %s: values.__dlpack__()", arguments), values)
    expect_same(as.mx.ndarray(old), array(c(0, 1, 2)))
  }
})

test_that("a later major version, or anything but a tensor's capsule, is refused", {
  capsule <- python("np.arange(3.).__dlpack__(max_version=(1, 0))", convert = FALSE)
  address <- bridge()$capsule_pointer(capsule, bridge()$capsule_name(capsule))
  major <- python_module("ctypes")$c_uint32$from_address(address)
  major$value <- 2L
  give <- "lambda self, **keys: values"
  expect_refused(as.mx.ndarray(dlpack_producer(give, capsule)), "format", "DLPack 2")
  expect_refused(as.mx.ndarray(dlpack_producer(give, 1)), "dtype", "PyCapsule")
  other <- python_module("datetime")$datetime_CAPI
  expect_refused(as.mx.ndarray(dlpack_producer(give, other)), "dtype", "no unused tensor")
})
