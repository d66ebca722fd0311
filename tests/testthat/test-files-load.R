test_that("the first bytes tell the format, whatever the name, gzipped or not", {
  for (ctx in test_contexts()) {
    local_default_context(ctx)
    for (format in file_formats) {
      want <- if (format == ".npy") list(volcano) else list(n = 1:3, w = volcano, b = TRUE)
      bytes <- saved_bytes(want, format)
      halves <- split(bytes, seq_along(bytes) > 5)
      streams <- c(gzipped(halves[[1]]), gzipped(halves[[2]]))
      for (content in list(bytes, gzipped(bytes), streams)) {
        for (extension in c(file_formats, ".gz", "")) {
          file <- withr::local_tempfile(fileext = extension)
          writeBin(content, file)
          expect_identical(loaded_values(file), want)
          expect_identical(loaded_values(file, mmap = TRUE), want)
        }
        expect_identical(ctx(mx.nd.load(file)[[1]]), ctx)
      }
    }
  }
})

test_that("every recorded file reads the same through gzip", {
  files <- dir(test_path("fixtures", c("params", "numpy")), full.names = TRUE)
  outcome <- function(file) tryCatch(suppressWarnings(loaded_values(file)), mxnd_error = class)
  for (file in files) {
    expect_identical(outcome(local_bytes(gzipped(bytes_of(file)))), outcome(file), info = file)
  }
})

test_that("the length of a safetensors header is not taken for another format's magic", {
  for (size in c(mxnet = 0x112, gzip = 0x088b1f)) {
    bytes <- safetensors_bytes(a = list("U8", 2, as.raw(1:2)), header_size = size)
    expect_identical(loaded_values(local_bytes(bytes)), list(a = 1:2))
  }
})

test_that("damaged gzip is refused, and so is data beyond the arrays", {
  for (format in file_formats) {
    bytes <- saved_bytes(volcano, format)
    packed <- gzipped(bytes)
    checksum <- length(packed) - 5
    wrong <- replace(packed, checksum, !packed[[checksum]])
    expect_refused(mx.nd.load(local_bytes(wrong)), "format", "gzip data is damaged")
    for (kept in c(3, 200, length(packed) - 1)) {
      expect_refused(mx.nd.load(local_bytes(packed[seq_len(kept)])), "format", "ends early")
    }
    expect_refused(mx.nd.load(local_bytes(gzipped(bytes[1:500]))), "format")
  }
  expect_refused(mx.nd.load(local_bytes(raw())), "format", "empty")
  expect_refused(mx.nd.load(local_bytes(gzipped(packed))), "format", "does not start")
})

test_that("a small file that inflates to gigabytes is refused", {
  skip_on_cran()
  zeros <- rep(gzipped(raw(2^24)), 128)
  load <- function(start) mx.nd.load(local_bytes(c(gzipped(start), zeros)))
  expect_refused(load(raw(1)), "format", "does not start")
  for (format in c(".npy", ".params", ".safetensors")) {
    expect_refused(load(saved_bytes(1, format)), "format", "more data")
  }
  many <- replace(saved_bytes(list(), ".params"), 20, as.raw(0x10))
  expect_refused(load(many), "format", "claims 268435456 arrays")
  expect_refused(load(saved_bytes(1, ".npz")), "format", "limit is 1073741824")
})

test_that("a member of a safetensors file that we cannot hold is skipped by name", {
  long <- "model.language_model.layers.12.self_attention.rotary"
  members <- list(list("U8", 1, as.raw(7)), list("C64", 1, raw(8)), list("F4", 2, raw(1)))
  members <- stats::setNames(members[c(1:3, 1)], c("a", long, "tiny", "z"))
  bytes <- do.call(safetensors_bytes, members)
  for (file in c(local_bytes(bytes), local_bytes(gzipped(bytes)))) {
    warnings <- capture_warnings(got <- loaded_values(file, mmap = TRUE))
    expect_identical(got, list(a = 7L, z = 7L))
    expect_length(warnings, 2)
    expect_match(warnings[[1]], paste0(long, ".*complex"))
    expect_match(warnings[[2]], "tiny.*below 8 bits")
  }
  file <- local_bytes(safetensors_bytes(z = members[[2]]))
  expect_warning(expect_length(mx.nd.load(file), 0), "\"z\"", class = "mxnd_warning")
})

test_that("a member of a .npz file that we cannot hold is skipped by name", {
  file <- withr::local_tempfile(fileext = ".npz")
  odd <- c(
    text = "np.array(['a', 'bc'])",
    pickled = "np.array([{}])",
    complex = "np.array([1j])",
    dates = "np.array(['2020-01-01'], 'M8[D]')",
    records = "np.zeros(2, [('a', 'f4'), ('b', 'i4')])",
    deep = "np.zeros((1,) * 33)"
  )
  for (save in c("savez", "savez_compressed")) {
    members <- toString(paste0(names(odd), "=", odd))
    python(sprintf("np.%s(file, x=[1.5], %s, y=[2.5, 3])", save, members), file = file)
    archive <- python_module("zipfile")$ZipFile(file, "a")
    archive$writestr("notes.txt", "units: metres")
    archive$close()
    warnings <- capture_warnings(got <- loaded_values(file))
    expect_identical(got, list(x = 1.5, y = c(2.5, 3)))
    skipped <- sub("Member \"(.*)\" is skipped.*", "\\1", warnings)
    expect_identical(skipped, c(names(odd), "notes.txt"))
  }
  python_module("torch")$save(1, file)
  expect_refused(mx.nd.load(file), "format", "none of NumPy's arrays")
})

test_that("damage that looks like another type is an error, and not a skipped member", {
  bytes <- saved_bytes(list(a = 1, b = 2), ".npz")
  bytes[[grepRaw("<f8", bytes, fixed = TRUE) + 1]] <- charToRaw("c")
  expect_refused(mx.nd.load(local_bytes(bytes)), "format", "a.npy")
})

test_that("float8 widens to float32", {
  bytes <- as.raw(c(0x00, 0x01, 0x3c, 0x7c, 0x7f, 0x80, 0xc0))
  want <- list(
    F8_E5M2 = c(0, 2^-16, 1, Inf, NaN, 0, -2),
    F8_E4M3 = c(0, 2^-9, 1.5, 384, NaN, 0, -2),
    F8_E5M2FNUZ = c(0, 2^-17, 0.5, 32768, 57344, NaN, -1),
    F8_E4M3FNUZ = c(0, 2^-10, 0.75, 192, 240, NaN, -1),
    F8_E8M0 = 2^(as.integer(bytes) - 127)
  )
  for (ctx in test_contexts()) {
    local_default_context(ctx)
    for (type in names(want)) {
      file <- local_bytes(safetensors_bytes(q = list(type, 7 * 5000, rep(bytes, 5000))))
      x <- mx.nd.load(file, mmap = TRUE)$q
      expect_identical(list(mx.nd.dtype(x), ctx(x)), list("float32", ctx))
      expect_identical(as.array(x), rep(want[[type]], 5000), info = type)
    }
  }
})

test_that("every float8 value is read as PyTorch reads it", {
  torch <- python_module("torch")
  save <- python_module("safetensors.torch")$save_file
  file <- withr::local_tempfile()
  for (type in c("e5m2", "e4m3fn", "e5m2fnuz", "e4m3fnuz", "e8m0fnu")) {
    code <- sprintf("torch.arange(256).to(torch.uint8).view(torch.float8_%s).view(8, 32)", type)
    tensor <- python(code, torch = torch, convert = FALSE)
    save(list(q = tensor), file)
    expect_same(mx.nd.load(file)$q, python("x.double().numpy()", x = tensor), 0, info = type)
  }
})
