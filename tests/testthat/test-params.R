params_file <- function(name) {
  testthat::test_path("fixtures", "params", name)
}

test_that("MXNet's files load, into any context", {
  for (ctx in test_contexts()) {
    local_default_context(ctx)
    for (case in recorded("mxnet-params.jsonl")) {
      arrays <- mx.nd.load(params_file(case$file))
      expect_identical(names(arrays), unlist(case$names))
      expect_length(arrays, length(case$arrays))
      for (k in seq_along(arrays)) {
        want <- recorded_values(case$arrays[[k]])
        dtype <- case$arrays[[k]]$dtype
        want[want %in% switch(dtype, int32 = -2^31, int64 = -2^63)] <- NA
        expect_identical(mx.nd.dtype(arrays[[k]]), dtype)
        expect_identical(ctx(arrays[[k]]), ctx)
        expect_identical(dim(arrays[[k]]), unlist(case$arrays[[k]]$dim))
        expect_true(is_close(suppressWarnings(as.vector(arrays[[k]])), want, 0), info = case$file)
      }
    }
  }
})

test_that("dense version 2 files are saved back byte for byte", {
  file <- withr::local_tempfile()
  for (case in recorded("mxnet-params.jsonl")) {
    dense <- all(vapply(case$arrays, `[[`, "", "stype") == "default")
    if (dense && case$version == "V2" && !case$file %in% c("cpu-id.params", "gpu-context.params")) {
      mx.nd.save(mx.nd.load(params_file(case$file)), file)
      expect_identical(bytes_of(file), bytes_of(params_file(case$file)), info = case$file)
    }
  }
})

test_that("every type, memory order and name comes back", {
  withr::local_seed(1)
  file <- withr::local_tempfile(pattern = "a b%s*")
  values <- array(sample(0:1, 3e5, TRUE), c(100, 50, 60))
  types <- c(na_types, types_without_na)
  latin1 <- iconv("caf\u00e9", "UTF-8", "latin1")
  names <- rep_len(c("", "w", "w", "\u91cd\n\"%s", latin1), length(types))
  for (ctx in test_contexts()) {
    arrays <- stats::setNames(lapply(types, function(dtype) scrambled(values, ctx, dtype)), names)
    expect_null(expect_invisible(mx.nd.save(arrays, file)))
    back <- mx.nd.load(file)
    expect_identical(names(back), enc2utf8(names))
    expect_identical(unname(vapply(back, mx.nd.dtype, "")), types)
    expect_true(all(vapply(back, function(x) identical(as.array(x) + 0, values + 0), TRUE)))
  }
  mx.nd.save(list(1:3, 2.5, volcano), file)
  expect_identical(lapply(mx.nd.load(file), as.array), list(1:3, 2.5, volcano))
})

test_that("a failed save leaves the old file, and nothing else", {
  folder <- withr::local_tempdir()
  file <- file.path(folder, "model.params")
  mx.nd.save(1:3, file)
  before <- bytes_of(file)
  expect_refused(mx.nd.save(list(1, c(TRUE, NA)), file), "dtype", "array 2")
  expect_refused(mx.nd.save(list(1, "a"), file), "dtype", "`ndarray`")
  expect_refused(mx.nd.save(1, folder), "file", "ordinary file")
  expect_refused(mx.nd.save(1, file.path(folder, "absent", "x")), "file", "absent")
  expect_refused(mx.nd.save(1, NA), "argument", "`filename`")
  expect_identical(bytes_of(file), before)
  expect_identical(dir(folder, all.files = TRUE, no.. = TRUE), "model.params")
})

test_that("saving through a link replaces the file behind it, and keeps its mode", {
  skip_on_os("windows")
  file <- withr::local_tempfile()
  link <- withr::local_tempfile()
  mx.nd.save(1, file)
  Sys.chmod(file, "600")
  file.symlink(file, link)
  mx.nd.save(2, link)
  expect_same(mx.nd.load(file)[[1]], array(2))
  expect_identical(format(file.mode(file)), "600")
})

test_that("a file that is cut short, or is something else, is refused", {
  file <- withr::local_tempfile()
  bytes <- bytes_of(params_file("mixed.params"))
  for (size in seq(0, length(bytes) - 1, by = 3)) {
    writeBin(bytes[seq_len(size)], file)
    expect_refused(mx.nd.load(file), "format", "Cannot load")
  }
  saveRDS(1, file)
  expect_refused(mx.nd.load(file), "format", "MXNet")
  expect_refused(mx.nd.load(paste0(file, "-absent")), "file", "absent")
  expect_refused(mx.nd.load(tempdir()), "file")
})

test_that("a size in a damaged file is not allocated", {
  file <- withr::local_tempfile()
  bytes <- bytes_of(params_file("single.params"))
  # The number of arrays, the rank, an extent and the number of names.
  for (at in c(21, 35, 40, length(bytes) - 3)) {
    writeBin(replace(bytes, at, as.raw(0x7f)), file)
    expect_refused(mx.nd.load(file), "format")
  }
})

test_that("random damage never makes loading panic", {
  withr::local_seed(2)
  file <- withr::local_tempfile()
  for (name in c("csr.params", "row-sparse.params", "v0-named.params", "v3-mixed.params")) {
    bytes <- bytes_of(params_file(name))
    outcomes <- replicate(150, {
      writeBin(replace(bytes, sample(length(bytes), 1), as.raw(pick(c(0:3, 255)))), file)
      class(tryCatch(mx.nd.load(file), error = identity))[[1]]
    })
    expect_identical(setdiff(outcomes, c("list", "mxnd_error_memory")), "mxnd_error_format")
  }
})
