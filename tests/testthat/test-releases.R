test_that("the files of every release open whole, read or mapped", {
  files <- Sys.glob(test_path("fixtures", "release-*", "arrays.*"))
  expect_gte(length(files), 3)
  facts <- function(all) lapply(all[sort(names(all))], \(x) list(mx.nd.dtype(x), as.array(x)))
  for (mmap in c(FALSE, TRUE)) {
    for (file in files) {
      want <- release_arrays(if (endsWith(file, ".npz")) "bfloat16")
      expect_identical(facts(mx.nd.load(file, mmap)), facts(want), info = file)
    }
    one <- mx.nd.load(test_path("fixtures", "release-0.1.0", "one.npy"), mmap)[[1]]
    expect_true(identical(as.array(one), matrix(c(NA, NaN, -Inf, 0.5), 2)))
  }
})

test_that("the saved objects of release 0.1.0 open whole", {
  saved <- readRDS(test_path("fixtures", "release-0.1.0", "objects.rds"))
  expect_true(all(vapply(saved$arrays, is.mx.ndarray, NA)))
  expect_identical(
    lapply(saved$arrays, as.array),
    list(
      labelled = as.matrix(head(mtcars)),
      named = c(a = TRUE, b = NA),
      pending = volcano[1:20, 1:20] * 2,
      empty = matrix(0, 0, 3)
    )
  )
  expect_identical(saved$contexts, list(mx.cpu(), mx.gpu(1), mx.auto()))
  expect_match(mx.nd.explain(saved$arrays$labelled)$reason, "pins")
})

test_that("an integer NA that release 0.1.0 wrote is still NA", {
  want <- list(int32 = c(2L, NA), int64 = c(NA, 3))
  for (format in file_formats) {
    got <- loaded_values(test_path("fixtures", "release-0.1.0", paste0("integer-na", format)))
    if (format == ".npy") {
      expect_identical(got, list(want$int32))
    } else {
      expect_identical(got[names(want)], want)
    }
  }
})
