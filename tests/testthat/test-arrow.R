skip_if_not_installed("arrow")

test_that("Arrow's numbers and logicals come in at any offset, with nulls as NA", {
  withr::local_seed(1)
  types <- c("bool", "float32", "float64", "int32", "int64", types_without_na)
  for (dtype in types) {
    for (na in c(0, 0.3)) {
      values <- abs(c(random_array(300, "integer", na)))
      values <- if (dtype == "bool") values > 9 else values
      whole <- arrow::Array$create(values)$cast(getExportedValue("arrow", dtype)())
      first <- sample(0:20, 1)
      x <- as.mx.ndarray(whole$Slice(first, 270))
      expect_same(x + 0, values[first + 1:270] + 0, info = dtype)
      expect_identical(mx.nd.dtype(x) == dtype, na == 0 || !dtype %in% types_without_na)
      expect_length(as.mx.ndarray(whole$Slice(first, 0)), 0)
    }
  }
  expect_same(as.mx.ndarray(arrow::Array$create(c(NA, NA), arrow::null())), c(NA, NA))
  expect_same(as.mx.ndarray(arrow::chunked_array(1:2, c(NA, 4L))), c(1:2, NA, 4L))
})

test_that("a column without nulls is shared, and is released with its last view", {
  allocated <- function() {
    replicate(3, gc())
    arrow::default_memory_pool()$bytes_allocated
  }
  before <- c(allocated(), mx.memory()$live)
  x <- as.mx.ndarray(arrow::chunked_array(1:1e6)$cast(arrow::float32()))
  expect_gte(allocated() - before[[1]], 4e6)
  expect_lte(mx.memory()$live, before[[2]])
  expect_identical(sum(x), 500000500000)
  rm(x)
  expect_lte(allocated(), before[[1]])
})

test_that("tables become matrices", {
  want <- as.matrix(airquality)
  expect_same(as.mx.ndarray(arrow::arrow_table(airquality)), want)
  expect_same(mx.nd.array(arrow::record_batch(airquality)), single(want))
  expect_same(
    as.mx.ndarray(rbind(arrow::arrow_table(airquality), arrow::arrow_table(airquality))),
    rbind(want, want)
  )
})

test_that("other types are refused in words", {
  expect_refused(as.mx.ndarray(arrow::arrow_table(iris)), "dtype", "\"Species\".*factors")
  expect_refused(as.mx.ndarray(arrow::Array$create("a")), "dtype", "strings")
  expect_refused(as.mx.ndarray(arrow::Array$create(Sys.Date())), "dtype", "dates")
  expect_refused(as.mx.ndarray(unserialize(serialize(arrow::Array$create(1), NULL))), "argument")
})
