test_that("files written by NumPy and safetensors load, or are refused", {
  skip_if_not_installed("bit64")
  for (case in recorded("numpy-files.jsonl")) {
    file <- test_path("fixtures", "numpy", case$file)
    if (!is.null(case$error)) {
      unsupported <- startsWith(case$file, "unsupported")
      cause <- if (unsupported) paste0("Arrays of.*", sub(" .*", "", case$error)) else "Cannot load"
      expect_refused(mx.nd.load(file), if (unsupported) "dtype" else "format", cause)
      next
    }
    wanted <- Filter(\(want) !is_foreign_type(want$typestr), case$arrays)
    skipped <- if (length(wanted) < length(case$arrays)) "is skipped" else NA
    expect_warning(arrays <- mx.nd.load(file), skipped)
    expect_length(arrays, length(wanted))
    for (want in wanted) {
      expect_true(
        is_as_recorded(arrays[[or_else(want$name, 1)]], want, want$typestr),
        info = case$file
      )
    }
  }
})

test_that("every type, memory order and name comes back", {
  withr::local_seed(1)
  for (ctx in test_contexts()) {
    for (format in c(".npz", ".SafeTensors")) {
      file <- withr::local_tempfile(fileext = format)
      types <- setdiff(c(na_types, types_without_na), if (format == ".npz") "bfloat16")
      made <- sample_arrays(ctx, types)
      odd <- stats::setNames(list(1, 2), c("", "a/\u91cd \"%s\\"))
      mx.nd.save(c(made$arrays, odd), file)
      back <- mx.nd.load(file)
      expect_setequal(names(back), c(types, paste0("arr_", length(types)), names(odd)[[2]]))
      expect_identical(unname(vapply(back[types], mx.nd.dtype, "")), types)
      expect_true(all(vapply(back[types], function(x) all(as.array(x) == made$values), NA)))
    }
  }
})

test_that("NumPy and safetensors read what we write", {
  withr::local_seed(2)
  made <- sample_arrays(mx.cpu(), setdiff(c(na_types, types_without_na), "bfloat16"))
  readers <- list(
    .npz = python_module("numpy")$load,
    .safetensors = python_module("safetensors.numpy")$load_file
  )
  same <- "{k: (v.dtype.name, bool(np.array_equal(v, want))) for k, v in read(file).items()}"
  for (format in names(readers)) {
    file <- withr::local_tempfile(fileext = format)
    mx.nd.save(made$arrays, file)
    got <- python(same, read = readers[[format]], file = file, want = made$values)
    expect_identical(got[names(made$arrays)], Map(list, names(made$arrays), TRUE))
  }
  file <- withr::local_tempfile(fileext = ".npy")
  for (x in list(volcano, mx.nd.contiguous(volcano, "row"), array(1:3), matrix(0, 0, 2))) {
    mx.nd.save(x, file)
    expect_identical(python("np.load(file)", file = file), plain(x))
  }
})

test_that("what a format cannot hold is refused, and no file is left", {
  folder <- withr::local_tempdir()
  save <- function(arrays, format) mx.nd.save(arrays, file.path(folder, paste0("a.", format)))
  expect_refused(save(list(1, 2), "npy"), "argument", "holds one")
  expect_refused(save(list(a = 1, a = 2), "npz"), "argument", "\"a\" twice")
  expect_refused(save(mx.nd.ones(1, dtype = "bfloat16"), "npz"), "dtype", "bfloat16")
  expect_refused(save(list(`__metadata__` = 1), "safetensors"), "argument", "keeps for itself")
  expect_refused(save(NA, "safetensors"), "dtype", "NA")
  expect_length(dir(folder, all.files = TRUE, no.. = TRUE), 0)
})

test_that("headers are read as Python 2 wrote them, and refused past the limits", {
  file <- withr::local_tempfile(fileext = ".npy")
  load <- function(shape, size = nchar(text)) {
    text <- sprintf("{'descr': '|u1', 'fortran_order': False, 'shape': %s}\n", shape)
    start <- c(as.raw(0x93), charToRaw("NUMPY"), as.raw(c(2, 0)), writeBin(as.integer(size), raw()))
    writeBin(c(start, charToRaw(text), as.raw(1:2)), file)
    mx.nd.load(file)[[1]]
  }
  expect_same(load("(1L, 2L)"), rbind(1:2))
  expect_refused(load("(2,)", 2e9), "format", "limit")
  expect_refused(load(strrep("(", 1e4)), "format", "header")
  expect_refused(load(paste0("(", strrep("1,", 33), ")")), "format", "rank of 33")
  expect_refused(load("(4000000000000,)"), "format", "ends early")
})

test_that("random damage never makes loading panic", {
  withr::local_seed(3)
  for (name in c("c-order.npy", "compressed.npz", "shapes.safetensors")) {
    file <- withr::local_tempfile(fileext = name)
    bytes <- readBin(test_path("fixtures", "numpy", name), raw(), 1e5)
    outcomes <- replicate(300, {
      writeBin(replace(bytes, sample(length(bytes), 1), as.raw(pick(c(0, 1, 45, 57, 255)))), file)
      class(tryCatch(mx.nd.load(file), error = identity))[[1]]
    })
    expect_identical(setdiff(outcomes, c("list", "mxnd_error_dtype")), "mxnd_error_format")
  }
})

labelled_arrays <- function() {
  list(
    table = unclass(Titanic),
    rows = matrix(1:4, 2, dimnames = list(c("\"\u00e9\\\n", NA), NULL)),
    "NA" = array(c(1, 2), 2, list(c("NA", ""))),
    bare = diag(2)
  )
}

test_that("a safetensors file keeps dimnames, and the names of a vector", {
  file <- withr::local_tempfile(fileext = ".safetensors")
  arrays <- labelled_arrays()
  for (ctx in test_contexts()) {
    mx.nd.save(lapply(arrays, as.mx.ndarray, ctx), file)
    expect_identical(lapply(mx.nd.load(file, mmap = TRUE), plain), arrays)
  }
  stored <- mx.nd.load(test_path("fixtures", "dimnames-v1.safetensors"))
  expect_identical(lapply(stored, plain), arrays)
  other <- withr::local_tempfile(fileext = ".safetensors")
  mx.nd.save(c(a = 1, b = 2), other)
  expect_named(mx.nd.load(other)[[1]], c("a", "b"))
})

test_that("dimnames that do not fit are skipped with a warning, and the values load", {
  file <- withr::local_tempfile(fileext = ".safetensors")
  mx.nd.save(list(x = c(a = 1, b = 2)), file)
  bytes <- readBin(file, "raw", 1000)
  for (lost in c(',\\"b\\"', "[[")) {
    at <- grepRaw(lost, bytes, fixed = TRUE) + seq_len(nchar(lost)) - 1
    writeBin(replace(bytes, at, charToRaw(" ")), file)
    expect_warning(loaded <- mx.nd.load(file), "dimnames are skipped", class = "mxnd_warning")
    expect_identical(as.array(loaded$x), c(1, 2))
  }
})
