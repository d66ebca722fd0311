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

list_types <- function(item, width) {
  list(arrow::fixed_size_list_of(item, width), arrow::list_of(item), arrow::large_list_of(item))
}

test_that("lists of equal lengths become rows, at any offset and with nulls", {
  withr::local_seed(2)
  for (dtype in c("bool", "float32", "int32", "uint8")) {
    for (na in c(0, 0.2)) {
      values <- matrix(abs(c(random_array(120, "integer", na))), 40)
      values <- if (dtype == "bool") values > 9 else values
      rows <- lapply(1:40, function(k) if (runif(1) >= na) values[k, ])
      values[lengths(rows) == 0, ] <- NA
      for (type in list_types(getExportedValue("arrow", dtype)(), 3L)) {
        whole <- arrow::Array$create(rows, type)
        expect_same(as.mx.ndarray(whole$Slice(11, 20)) + 0, values[12:31, ] + 0, info = dtype)
        expect_same(
          as.mx.ndarray(arrow::chunked_array(whole, whole)) + 0,
          rbind(values, values) + 0
        )
        expect_identical(nrow(as.mx.ndarray(whole$Slice(3, 0))), 0L)
      }
      expect_same(as.mx.ndarray(rows), values)
    }
  }
})

test_that("a ragged list or one of text is refused by its first row at fault", {
  for (wrap in c(identity, arrow::Array$create)) {
    expect_refused(as.mx.ndarray(wrap(list(NULL, 1:2, 3:4, 5L, 6L))), "shape", "[Rr]ow 4 .*row 2")
    expect_refused(mx.nd.array(wrap(list(NULL, "a", "b"))), "dtype", "[Rr]ow 2 ")
  }
  expect_refused(as.mx.ndarray(list(1, 2, factor("a"))), "dtype", "row 3 is factor")
  table <- arrow::arrow_table(id = 1:2, words = list("a", "b"))
  expect_refused(as.mx.ndarray(table), "dtype", "\"words\".*Row 1 has strings")
})

test_that("a matrix goes to Parquet as lists, and comes back in its own type", {
  file <- withr::local_tempfile(fileext = ".parquet")
  for (ctx in test_contexts()) {
    for (dtype in c("bool", "float16", "float32", "float64", "int32", "int64", "uint8")) {
      values <- matrix(c(0:19, if (dtype == "uint8") 1 else NA), 7)
      x <- mx.nd.array(values, ctx, dtype)
      arrow::write_parquet(arrow::arrow_table(id = 1:7, x = x), file)
      table <- arrow::read_parquet(file, as_data_frame = FALSE)
      expect_s3_class(table$x$type, "FixedSizeListType")
      expect_identical(mx.nd.dtype(as.mx.ndarray(table$x)), dtype)
      expect_same(as.mx.ndarray(table$x), as.array(x))
    }
    x <- mx.nd.array(matrix(c(1, NaN, NA, 4), 2), ctx)
    rows <- arrow::as_arrow_array(x)
    expect_match(gsub("\\s", "", rows$ToString()), "[1,null],[nan,4]", fixed = TRUE)
    arrow::write_parquet(arrow::arrow_table(id = 1:2, x = rows), file)
    expect_identical(as.array(as.mx.ndarray(arrow::read_parquet(file)$x)), as.array(x))
    whole <- as.mx.ndarray(arrow::read_parquet(file, as_data_frame = FALSE))
    expect_identical(colnames(whole), c("id", "x.1", "x.2"))
    expect_identical(arrow::as_arrow_array(x[, 1, drop = FALSE])$type$ToString(), "double")
  }
})

test_that("rows cross without a copy, never change, and are freed once Arrow has done", {
  live <- function() {
    replicate(3, gc())
    mx.memory()$live[[1]] + arrow::default_memory_pool()$bytes_allocated
  }
  local_default_context(mx.cpu())
  before <- live()
  x <- mx.nd.wait(t(mx.runif(c(100, 1e4))))
  first <- x[[1, 1]]
  rows <- arrow::as_arrow_array(x)
  back <- as.mx.ndarray(rows)
  expect_lt(live() - before, 4.5e6)
  x[1, 1] <- 2
  rm(x, rows)
  expect_identical(back[[1, 1]], first)
  rm(back)
  live()
  expect_lt(live() - before, 1e5)
})

test_that("pyarrow and we read each other's Parquet files of embeddings", {
  python <- Sys.getenv("MXND_PYARROW_PYTHON")
  skip_if(!nzchar(python), "no pyarrow")
  withr::local_dir(withr::local_tempdir())
  run <- function(...) {
    start <- "import numpy as np, pyarrow as pa, pyarrow.parquet as pq"
    expect_identical(system2(python, input = c(start, ...)), 0L)
  }
  run(
    "x = np.random.default_rng(1).normal(size=(1000, 24)).astype('f4'); np.save('x.npy', x)",
    "fixed = pa.FixedSizeListArray.from_arrays(x.ravel(), 24)",
    "pq.write_table(pa.table({'fixed': fixed, 'free': list(x)}), 'theirs', row_group_size=300)"
  )
  want <- mx.nd.load("x.npy")[[1]]
  for (column in arrow::read_parquet("theirs", as_data_frame = FALSE)$columns) {
    expect_identical(mx.nd.dtype(as.mx.ndarray(column)), "float32")
    expect_same(as.mx.ndarray(column), as.array(want))
  }
  arrow::write_parquet(arrow::arrow_table(x = want * 2), "ours")
  run(
    "got = np.stack(pq.read_table('ours')['x'].to_numpy())",
    "assert got.dtype == 'f4' and np.array_equal(got, np.load('x.npy') * 2)"
  )
})
