mapped_copy <- function(x, extension, env = parent.frame()) {
  file <- withr::local_tempfile(fileext = extension, .local_envir = env)
  mx.nd.save(x, file)
  mx.nd.load(file, mmap = TRUE)[[1]]
}

held <- function() {
  mx.memory()$live
}

formats <- c(".npy", ".params", ".safetensors")

test_that("a mapped file has the values of a loaded one, for each format and type", {
  a <- array(c(0:22, 100), c(2, 3, 4))
  types <- c("float64", "int64", "float32", "int32", "float16", "int16", "uint8", "bool")
  # An odd number of bytes first leaves the others unaligned in MXNet's format.
  arrays <- c(lapply(types, function(type) mx.nd.array(a, dtype = type)), list(numeric()))
  for (lot in list(arrays, c(list(mx.nd.ones(3, dtype = "uint8")), arrays))) {
    for (extension in c(".params", ".safetensors", ".npz")) {
      file <- withr::local_tempfile(fileext = extension)
      mx.nd.save(lot, file)
      facts <- function(...) lapply(mx.nd.load(file, ...), \(x) list(as.array(x), mx.nd.dtype(x)))
      expect_identical(facts(mmap = TRUE), facts())
    }
  }
  expect_refused(mx.nd.load(file, mmap = NA), "argument", "mmap")
})

test_that("the recorded files give the same values or the same refusal when mapped", {
  files <- list.files(test_path("fixtures"), "[.](npy|npz|params|safetensors)$", TRUE, TRUE, TRUE)
  expect_gt(length(files), 40)
  for (file in c(files, tempdir())) {
    read <- function(mmap) {
      values <- function() lapply(mx.nd.load(file, mmap), \(x) if (!is.null(x)) as.array(x))
      tryCatch(suppressWarnings(values()), mxnd_error = conditionMessage)
    }
    expect_identical(read(TRUE), read(FALSE), info = file)
  }
})

test_that("views, subscripts and reductions of a file, pending or not, take no memory for it", {
  skip_on_cran()
  withr::local_seed(1)
  a <- matrix(round(stats::rnorm(2e6), 2), 2e4)
  works <- alist(
    colMeans(x), rowSums(x > 0), sum((x - 1)^2), sum(sweep(x, 2, colMeans(x))^2), sd(x),
    range(t(x)), x[5:9, 100:98], (x * 2)[c(7, 3, 7), -(2:100)], t(x + seq_len(2e4))[3, 1:4],
    exp(x)[[12345]], abs(x)[2, 3], (x - 1)[c(5, 70000)], x[cbind(1:100, 100:1)],
    head(sweep(x, 2, 1:100)), matrix_product(x, rep(1, 100))
  )
  for (extension in formats) {
    file <- mapped_copy(a, extension)
    for (work in works) {
      gc()
      before <- mx.memory(release = TRUE)
      got <- eval(work, list(x = file))
      want <- eval(work, list(x = a, matrix_product = `%*%`))
      expect_equal(as.vector(got), as.vector(want), tolerance = 1e-12)
      after <- mx.memory()
      expect_lt(after$live + after$pooled - before$live, 2e6, label = deparse(work))
    }
    expect_match(mx.nd.explain(file + 1)$reason, "mapped")
  }
})

test_that("random selections of pending work on a file match base R", {
  a <- array(sin(1:120), c(4, 5, 6))
  x <- mapped_copy(a, ".npy")
  on_each_back_end(function(ctx) {
    b <- array(1:24, c(4, 1, 6))
    for (round in 1:20) {
      order <- sample(3)
      index <- lapply(dim(a)[order], function(n) {
        pick(list(seq_len(n), n:2, sample(n, 3, TRUE), c(1, NA), integer()))
      })
      select <- function(y) do.call(`[`, c(list(aperm(y, order)), index, drop = FALSE))
      expect_identical(
        as.array(select(is.na(x) + x * as.mx.ndarray(b, ctx))),
        select(is.na(a) + a * b[, rep(1, 5), ])
      )
      expect_identical(as.array(select(is.na(x))), select(is.na(a)))
    }
  })
})

test_that("a pending result is saved a block at a time, in either order", {
  n <- 3001
  a <- sin(seq_len(n))
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(matrix(a), ctx)
    for (extension in c(formats, ".npz")) {
      pending <- x * t(x) + x
      file <- withr::local_tempfile(fileext = extension)
      gc()
      before <- mx.memory(release = TRUE)$live
      mx.nd.save(pending, file)
      expect_lt(held() - before, 1e6)
      expect_lt(max(mx.memory()$devices$pooled), 0.6 * 8 * n^2)
      expect_true(identical(as.array(mx.nd.load(file)[[1]]), outer(a, a) + a))
    }
  }
})

test_that("a mapped array is read-only, and its copies are not", {
  x <- mapped_copy(volcano, ".npy")
  expect_refused(mx.nd.abs(x, out = x), "argument", "read-only")
  y <- x
  y[1, 1] <- 0
  expect_identical(c(x[[1]], y[[1]]), c(volcano[[1]], 0))
  copy <- mx.nd.copyto(x, mx.cpu())
  mx.nd.negative(x, out = copy)
  expect_identical(as.array(copy), -volcano)
  expect_identical(as.array(unserialize(serialize(x, NULL))), volcano)
})

test_that("saving over a mapped file or removing it leaves its arrays whole", {
  skip_on_os("windows")
  for (extension in formats) {
    file <- withr::local_tempfile(fileext = extension)
    mx.nd.save(volcano, file)
    x <- mx.nd.load(file, mmap = TRUE)[[1]]
    mx.nd.save(t(x) * 2, file)
    y <- mx.nd.load(file, mmap = TRUE)[[1]]
    unlink(file)
    expect_identical(list(as.array(x), as.array(y)), list(volcano, t(volcano) * 2))
  }
})

test_that("a file that is cut while mapped gives an error", {
  skip_on_os("windows")
  file <- withr::local_tempfile(fileext = ".npy")
  mx.nd.save(volcano, file)
  x <- mx.nd.load(file, mmap = TRUE)[[1]]
  kept <- as.array(x)
  writeLines("gone", file)
  expect_refused(sum(x), "file", "written to since it was mapped")
  expect_refused(as.array(x[, 61]), "file")
  expect_identical(kept, volcano)
})

test_that("a slab of a file goes to a GPU without the rest", {
  skip_without_gpu()
  a <- matrix(as.double(seq_len(4e6)), 4e4)
  x <- mapped_copy(a, ".npy")
  gc()
  before <- held()
  y <- x[, 41:42] + mx.nd.ones(1, mx.gpu(), "float64")
  expect_identical(sum(y), sum(a[, 41:42] + 1))
  expect_lt(held() - before, 2e6)
})

test_that("a file that is cut short never ends R, whatever has happened to it before", {
  skip_on_os("windows")
  outcomes <- in_new_process(quote({
    mapped <- function(file) {
      mx.nd.save(as.mx.ndarray(rep(1, 1e5)), file)
      mx.nd.load(file, mmap = TRUE)[[1]]
    }
    outcome <- function(expr) tryCatch(format(expr), mxnd_error_file = function(cnd) "refused")
    cut <- function(rename) {
      file <- tempfile(fileext = ".npy")
      read <- mapped(file)
      unread <- mx.nd.load(file, mmap = TRUE)[[1]]
      base::which.max(read)
      if (rename) {
        file.rename(file, file <- tempfile())
      }
      file.create(file)
      c(outcome(base::which.max(read)), outcome(sum(read)), outcome(base::which.max(unread)))
    }
    few <- c(cut(FALSE), cut(TRUE))
    # mxnd keeps only so many mapped files open, so any further one is checked by its name.
    file <- tempfile(fileext = ".npy")
    others <- c(list(mapped(file)), replicate(200, mx.nd.load(file, mmap = TRUE)))
    c(few, cut(FALSE), cut(TRUE))
  }))
  expect_identical(outcomes, rep(c("1", "refused", "refused"), 4))
})
