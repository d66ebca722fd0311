from_hex <- function(hex) {
  as.raw(strtoi(regmatches(hex, gregexpr("..", hex))[[1]], 16))
}

test_that("interfaces recorded from NumPy are read, or refused", {
  skip_if_not_installed("bit64")
  words <- c(complex = "complex", string = "strings", datetime = "datetimes", object = "objects")
  words <- c(
    words,
    timedelta = "timedeltas",
    structured = "structured",
    out = "out of bounds",
    mask = "too short"
  )
  for (case in recorded("numpy-interface.jsonl")) {
    buffer <- from_hex(case$buffer_hex)
    keys <- c(case$interface, list(data = list(case$offset, FALSE)))
    if (!is.null(case$mask_hex)) {
      keys$mask <- interface("|t1", 4 * nchar(case$mask_hex), length(buffer))
      buffer <- c(buffer, from_hex(case$mask_hex))
    }
    if (is_foreign_type(keys$typestr)) {
      expect_error(from_buffer(keys, buffer), class = "mxnd_error_dtype")
    } else if (is.null(case$error)) {
      x <- suppressWarnings(mx.nd.wait(from_buffer(keys, buffer)))
      expect_true(is_as_recorded(x, case, keys$typestr), info = case$name)
    } else {
      expect_error(
        from_buffer(keys, buffer),
        words[[sub(" .*", "", case$error)]],
        class = "mxnd_error"
      )
    }
  }
})

test_that("an array's own interface gives it back over the same memory", {
  for (ctx in test_contexts()) {
    withr::local_seed(1)
    for (dtype in setdiff(c(na_types, types_without_na), "bfloat16")) {
      a <- abs(random_array(c(5, 1, 7), "integer", na = 0))
      x <- scrambled(if (dtype == "bool") a > 9 else a, ctx, dtype)[5:1, , , drop = FALSE]
      back <- mx.nd.from.interface(mx.nd.interface(x), owner = x)
      expect_identical(address_of(back), address_of(x))
      expect_identical(mx.nd.dtype(back), dtype)
      expect_identical(ctx(back), ctx)
      expect_identical(as.array(back), as.array(x))
    }
    gaps <- as.mx.ndarray(matrix(c(TRUE, NA, FALSE, NA), 2), ctx)
    expect_identical(as.array(mx.nd.from.interface(mx.nd.interface(gaps), gaps)), as.array(gaps))
    expect_identical(dim(mx.nd.from.interface(mx.nd.interface(mx.nd.zeros(0:1, ctx)))), 0:1)
  }
  expect_same(mx.nd.from.interface(mx.nd.interface(volcano[1:3, ])), volcano[1:3, ])
})

test_that("an interface has R's dims, and strides in bytes", {
  x <- mx.nd.zeros(c(3, 5), mx.cpu())
  want <- list(shape = c(3L, 5L), strides = c(4L, 12L), typestr = "<f4", version = 3L)
  expect_identical(interface_of(x)[names(want)], want)
  expect_identical(interface_of(mx.nd.contiguous(x, "row"))$strides, c(20L, 4L))
  expect_refused(mx.nd.interface(mx.nd.zeros(1, dtype = "bfloat16")), "dtype", "bfloat16")
})

test_that("memory that was described stays as it is", {
  for (ctx in test_contexts()) {
    x <- mx.nd.wait(mx.nd.ones(1e4, ctx) + 1)
    view <- mx.nd.from.interface(mx.nd.interface(x), x)[-1]
    mx.nd.square(x, out = x)
    x[2] <- 7
    rm(x)
    gc()
    mx.nd.wait(mx.nd.ones(1e4, ctx) + 8)
    expect_identical(range(view), c(2, 2))
  }
})

test_that("the owner lives as long as any view", {
  x <- mx.nd.ones(c(4, 4), mx.cpu())
  alive <- TRUE
  owner <- list2env(list(x = x))
  reg.finalizer(owner, function(owner) alive <<- FALSE)
  view <- t(mx.nd.from.interface(mx.nd.interface(x), owner))
  rm(owner)
  replicate(3, gc())
  expect_true(alive)
  rm(view)
  replicate(3, gc())
  expect_false(alive)
})

test_that("a buffer is shared, and a later write to it in R changes nothing", {
  buffer <- writeBin(as.double(1:4000), raw())
  before <- mx.memory()$live
  x <- from_buffer(interface("<f8", c(40, 100)), buffer)
  expect_lte(mx.memory()$live, before)
  buffer[1:16] <- as.raw(0)
  expect_same(x, matrix(as.double(1:4000), 40, byrow = TRUE))
})

test_that("views inherit the read-only flag, and copies do not", {
  read <- function(flag) from_buffer(interface("|u1", 2:3, data = list(0, flag)), as.raw(1:6))
  x <- read(TRUE)
  for (view in list(x, t(x), x[, 2:3], mx.nd.slice(x, 0, 1))) {
    expect_refused(mx.nd.ones.like(view, out = view), "argument", "read-only")
  }
  for (free in list(read(FALSE), mx.nd.copyto(x, mx.cpu()), mx.nd.identity(x), x + 0L)) {
    expect_identical(sum(mx.nd.ones.like(free, out = free)), 6L)
  }
  expect_same(x, matrix(1:6, 2, byrow = TRUE))
})

test_that("masks of bits or of values give NA, and may be padded", {
  buffer <- as.raw(c(11:16, 0x2d, 0xff, 1, 0, 2, 1, 1, 1, 1, 1))
  masked <- function(shape, ...) from_buffer(interface("|u1", shape, mask = interface(...)), buffer)
  expect_same(masked(6, "|t1", 16, 6), array(c(11L, NA, 13L, 14L, NA, 16L)))
  expect_same(masked(c(6, 1), "<i1", 6, 6), matrix(c(11L, NA, 13L, 14L, NA, 16L)))
  expect_same(masked(6, "|b1", 8, 8), array(c(11L, NA, 13:16)))
  expect_same(masked(2:3, "|b1", 3, 8), rbind(c(11L, NA, 13L), c(14L, NA, 16L)))
  expect_identical(mx.nd.dtype(masked(6, "|t1", 8, 7)), "uint8")
  expect_refused(masked(6, "|t1", 5, 6), "shape", "too short")
  expect_refused(masked(6, "|b1", 5, 8), "shape", "too short")
  expect_refused(masked(6, "|t1", 6, 16), "index", "too short")
  expect_refused(masked(2:3, "|b1", 2, 8), "shape", "broadcast")
  expect_refused(masked(2:3, "|t1", 6, 6), "shape", "one dimension")
})

test_that("a list of columns gives a matrix that keeps their values", {
  buffer <- c(writeBin(c(16777217L, 2L), raw()), writeBin(c(0.5, 1), raw(), size = 4), as.raw(2))
  columns <- list(interface("<i4", 2), interface("<f4", 2, 8, mask = interface("|t1", 8, 16)))
  expect_same(from_buffer(columns, buffer), cbind(c(16777217, 2), c(NA, 1)))
  expect_identical(mx.nd.dtype(from_buffer(columns[c(2, 2)], buffer)), "float32")
  expect_refused(
    from_buffer(c(columns, list(interface("<i4", 3))), buffer),
    "shape",
    "Column 3 has 3 rows"
  )
  expect_refused(from_buffer(list(interface("|u1", c(2, 2))), buffer), "shape", "one dimension")
})

test_that("a wrong interface is refused with its cause", {
  good <- interface("<f4", 2)
  refused <- function(keys, kind, pattern) expect_refused(from_buffer(keys, raw(8)), kind, pattern)
  for (key in names(good)) {
    refused(good[names(good) != key], "format", paste0("missing the key \"", key))
    refused(replace(good, key, TRUE), "format", paste0("as \"", key))
  }
  refused(interface("<f4", -1), "format", "shape")
  refused(interface("<f4", 2, version = 4), "format", "version")
  refused(interface("<f4", 2, strides = list(4, 4)), "format", "strides")
  refused(interface("<f4", 2, stream = 0), "format", "stream")
  refused(interface("<f4", 2, strides = list(2^52)), "index", "out of bounds")
  refused(interface("<f4", rep(1, 33)), "shape", "32")
  refused(interface("<f4", c(2^40, 2^40)), "shape", "overflows")
  refused(interface("%s", 2), "dtype", "unknown type")
  expect_refused(mx.nd.from.interface(strrep("[", 1e5)), "format", "not JSON")
  expect_refused(mx.nd.from.interface(1), "argument", "`json`")
  expect_refused(from_buffer(good, 1:2), "argument", "`buffer`")
})

test_that("a bare address needs an owner, and must be memory", {
  x <- mx.nd.ones(2, mx.cpu())
  expect_refused(mx.nd.from.interface(mx.nd.interface(x)), "argument", "`owner`")
  expect_refused(
    mx.nd.from.interface(mx.nd.interface(x), methods::new("externalptr")),
    "argument",
    "freed"
  )
  expect_refused(mx.nd.from.interface(as_json(interface("<f4", 2)), x), "format", "null pointer")
  skip_on_os("windows")
  expect_refused(mx.nd.from.interface(as_json(interface("<f4", 2, 64)), x), "index", "neither")
})

test_that("ranges, layouts and masks work on a GPU's memory too", {
  skip_without_gpu()
  bytes <- as.raw(c(0, 1, 2, 3, 4, 5, 6, 7, 0x05))
  x <- mx.nd.array(bytes, mx.gpu(), "uint8")
  start <- as.double(address_of(x))
  read <- function(keys) mx.nd.from.interface(as_json(keys), x)
  at <- function(offset) sprintf("%.0f", start + offset)
  swapped <- read(interface(">u2", 3, at(5), strides = list(-2), stream = 2))
  expect_identical(ctx(swapped), mx.gpu())
  expect_same(swapped, array(c(0x0506L, 0x0304L, 0x0102L)))
  expect_same(
    read(interface("|u1", 3, at(1), mask = interface("|t1", 8, at(8)))),
    array(c(1L, NA, 3L))
  )
  expect_refused(read(interface("|u1", 2^31, at(0))), "index", "CUDA allocation")
  expect_refused(read(interface("|u1", 2, at(0), stream = 64)), "device", "stream")
  host <- mx.nd.ones(2, mx.cpu())
  columns <- list(interface("|u1", 2, at(0)), interface("<f4", 2, address_of(host)))
  expect_refused(read(columns), "device", "Column 2 is on cpu")
})
