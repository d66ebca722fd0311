test_that("as.mx.ndarray() keeps R's type, shape and names", {
  cases <- list(
    float64 = c(a = 1.5, b = NA, c = NaN),
    int32 = 1:5,
    bool = c(TRUE, NA),
    float64 = numeric(),
    int32 = unclass(HairEyeColor > 10) + 0L,
    float64 = volcano,
    int32 = array(1:2, 2, list(k = 1:2))
  )
  for (ctx in test_contexts()) {
    for (i in seq_along(cases)) {
      x <- as.mx.ndarray(cases[[i]], ctx)
      expect_true(is.mx.ndarray(x))
      expect_identical(class(x)[[1]], "MXNDArray")
      expect_identical(mx.nd.dtype(x), names(cases)[[i]])
      expect_true(identical(plain(x), cases[[i]]))
      expect_identical(ctx(x), ctx)
    }
  }
})

test_that("mx.nd.array() gives float32, and a dim even to a vector", {
  x <- mx.nd.array(c(a = 0.1, b = 2))
  expect_identical(mx.nd.dtype(x), "float32")
  expect_identical(dim(x), 2L)
  expect_identical(length(x), 2L)
  expect_identical(as.array(x), single(c(a = 0.1, b = 2)))
})

test_that("each dtype shows R the right type, and converts to each other", {
  all <- c(na_types, types_without_na)
  seen <- c(
    int32 = "integer",
    bool = "logical",
    int8 = "integer",
    int16 = "integer",
    uint8 = "integer",
    uint16 = "integer"
  )
  values <- rep_len(c(0, 1, 2, 100, 127), 300)
  for (ctx in test_contexts()) {
    for (from in all) {
      x <- mx.nd.array(values, ctx, from)
      expect_identical(typeof(x), if (from %in% names(seen)) seen[[from]] else "double")
      for (to in all) {
        want <- if ("bool" %in% c(from, to)) as.double(values != 0) else values
        expect_identical(as.double(as.mx.ndarray(x, dtype = to)), want, info = paste(from, to))
      }
    }
  }
})

test_that("NA stays NA, and NaN stays NaN, through every cast", {
  for (ctx in test_contexts()) {
    for (from in na_types) {
      for (to in na_types) {
        got <- as.double(as.mx.ndarray(mx.nd.array(c(NA, NaN, 1), ctx, from), dtype = to))
        expect_identical(is.na(got), c(TRUE, TRUE, FALSE))
        expect_identical(is.nan(got), c(FALSE, all(c(from, to) %in% float_types), FALSE))
      }
    }
  }
})

test_that("types without NA hold their whole range and refuse all else", {
  ranges <- list(
    int8 = c(-128, 127),
    int16 = c(-32768, 32767),
    uint8 = c(0, 255),
    uint16 = c(0, 65535),
    uint32 = c(0, 2^32 - 1),
    uint64 = c(0, 2^64 - 2048)
  )
  for (ctx in test_contexts()) {
    for (dtype in names(ranges)) {
      ends <- ranges[[dtype]]
      # An NDArray is cast on its device, and a plain value on its way there.
      for (source in list(identity, function(x) as.mx.ndarray(x, ctx))) {
        expect_identical(as.double(mx.nd.array(source(ends), ctx, dtype)), ends)
        expect_refused(mx.nd.array(source(c(1, NA)), ctx, dtype), "dtype", "has NA")
        for (bad in c(ends[[1]] - 1, ends[[2]] + max(1, ends[[2]] / 2^53), Inf)) {
          expect_refused(mx.nd.array(source(bad), ctx, dtype), "dtype", "outside")
        }
      }
    }
  }
})

test_that("casts to int32 truncate, and warn out of range as base R does", {
  values <- c(-2.9, 2.9, 2^31 - 0.5, 2^31, -2^31, Inf, NA)
  for (ctx in test_contexts()) {
    expect_match(
      warnings_of(x <- as.mx.ndarray(as.mx.ndarray(values, ctx), dtype = "int32")),
      "integer range"
    )
    expect_identical(as.array(x), suppressWarnings(as.integer(values)))
  }
})

test_that("half floats round once, to nearest even", {
  for (ctx in test_contexts()) {
    cast <- function(values, dtype) {
      as.vector(suppressWarnings(as.mx.ndarray(as.mx.ndarray(values, ctx), dtype = dtype)))
    }
    expect_identical(
      cast(c(1 + 2^-11, 1 + 2^-11 + 2^-40, 65504, 65520, 2^-24, -Inf), "float16"),
      c(1, 1 + 2^-10, 65504, Inf, 2^-24, -Inf)
    )
    expect_identical(cast(c(1 + 2^-8, 1 + 2^-8 + 2^-40, 1e300), "bfloat16"), c(1, 1 + 2^-7, Inf))
  }
})

test_that("64-bit integers are exact through bit64, and warn as doubles", {
  skip_if_not_installed("bit64")
  big <- bit64::as.integer64(c("9007199254740993", "-9223372036854775807", NA))
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(big, ctx)
    expect_identical(mx.nd.dtype(x), "int64")
    expect_identical(as.character(bit64::as.integer64(x)), as.character(big))
    expect_warning(as.array(x), "precision", class = "mxnd_warning")
    unsigned <- as.mx.ndarray(mx.nd.slice(x, 0, 1), dtype = "uint64")
    expect_identical(as.character(bit64::as.integer64(unsigned)), "9007199254740993")
    expect_warning(as.array(unsigned), "precision")
    expect_no_warning(as.array(mx.nd.array(c(2^62, NA), ctx, "int64")))
  }
  frame <- as.mx.ndarray(data.frame(id = big, n = 1:3))
  expect_identical(colnames(frame), c("id", "n"))
  expect_identical(as.character(c(bit64::as.integer64(frame))), c(as.character(big), 1:3))
})

test_that("data frames, time series, raw vectors and Matrix objects convert", {
  expect_identical(as.array(as.mx.ndarray(airquality)), as.matrix(airquality))
  expect_identical(as.array(as.mx.ndarray(EuStockMarkets)), EuStockMarkets[seq_len(1860), ])
  expect_identical(as.array(as.mx.ndarray(as.raw(c(0, 255)))), c(0L, 255L))
  skip_if_not_installed("Matrix")
  sparse <- Matrix::sparseMatrix(1:2, 2:3, x = c(4, 5))
  expect_identical(as.array(mx.nd.array(sparse)), as.matrix(sparse))
})

test_that("zeros, ones and empty have the dims and dtype asked for", {
  for (ctx in test_contexts()) {
    for (dtype in c(na_types, types_without_na)) {
      expect_identical(as.double(mx.nd.ones(c(33, 2), ctx, dtype)), rep(1, 66))
    }
    expect_identical(as.array(mx.nd.zeros(c(2, 0, 3), ctx)), array(0, c(2, 0, 3)))
    expect_identical(as.array(mx.nd.zeros(integer(), ctx)), 0)
    expect_identical(dim(mx.nd.empty(rep(1, 32), ctx)), rep(1L, 32))
  }
})

test_that("values that are not numbers are refused by name", {
  bad <- list(
    character = "1",
    list = list(list(1)),
    factor = factor(1),
    complex = 1i,
    "NULL" = NULL,
    "function" = sum,
    Date = Sys.Date(),
    Species = iris,
    environment = emptyenv()
  )
  for (cause in names(bad)) {
    expect_identical(expect_refused(mx.nd.array(bad[[cause]]), "dtype", cause)$arg, "src.array")
    expect_refused(as.mx.ndarray(bad[[cause]]), "dtype", cause)
  }
  expect_refused(mx.nd.array(1, dtype = "%s%n"), "dtype", "not \"%s%n\"")
})

test_that("bad dims are refused by name", {
  bad <- list(
    negative = c(2, -1),
    "NA" = c(2, NA),
    "NA" = NA,
    overflow = c(2^31, 2),
    overflow = rep(2^30, 3),
    overflow = Inf,
    "32 dims" = rep(1, 33),
    whole = 1.5,
    character = "2",
    list = list(2),
    "NULL" = NULL
  )
  for (i in seq_along(bad)) {
    expect_identical(expect_refused(mx.nd.zeros(bad[[i]]), "shape", names(bad)[[i]])$arg, "shape")
  }
  expect_refused(mx.nd.array(array(1, rep(1, 33))), "shape", "32 dims")
})

test_that("an error names the user's call", {
  expect_identical(conditionCall(expect_error(mx.nd.ones(-1))), quote(mx.nd.ones(-1)))
  expect_identical(conditionCall(expect_error(mx.nd.array(iris))), quote(mx.nd.array(iris)))
  expect_identical(conditionCall(expect_error(mx.runif(-1))), quote(mx.runif(-1)))
  expect_identical(conditionCall(expect_error(mx.gpu(-1))), quote(mx.gpu(-1)))
})
