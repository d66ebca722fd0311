test_that("a list comes back in its order from every format, and safetensors stays mapped", {
  want <- list(z = c(TRUE, FALSE, TRUE), none = integer(), a = 1:3, m = volcano, b = double())
  for (ctx in test_contexts()) {
    for (format in setdiff(file_formats, ".npy")) {
      arrays <- lapply(want, as.mx.ndarray, ctx)
      expect_identical(loaded_values(local_bytes(saved_bytes(arrays, format))), want)
      unnamed <- local_bytes(saved_bytes(unname(arrays), format))
      expect_identical(unname(loaded_values(unnamed)), unname(want))
    }
  }
  file <- local_bytes(saved_bytes(want, ".safetensors"))
  for (x in mx.nd.load(file, mmap = TRUE)[c("a", "m")]) {
    expect_refused(mx.nd.negative(x, out = x), "argument", "read-only")
  }
  read <- python_module("safetensors.numpy")$load_file
  sums <- python("{k: float(v.sum()) for k, v in read(f).items()}", read = read, f = file)
  expect_equal(sums[names(want)], lapply(want, sum))
})

test_that("an integer NA is refused where other programs would read a number", {
  folder <- withr::local_tempdir()
  for (ctx in test_contexts()) {
    for (dtype in c("int32", "int64")) {
      x <- mx.nd.array(rbind(c(2, 5), c(7, NA)), ctx, dtype)
      for (format in setdiff(file_formats, ".params")) {
        file <- file.path(folder, paste0("a", format))
        for (unfit in list(x, t(x), x + 1L, c(mx.nd.zeros(5e6, ctx, dtype), x))) {
          expect_refused(mx.nd.save(unfit, file), "dtype", paste("NA in array 1.*", dtype))
        }
        expect_equal(loaded_values(local_bytes(saved_bytes(x[, 1], format)))[[1]], c(2, 7))
      }
      expect_identical(loaded_values(local_bytes(saved_bytes(x, ".params"))), list(as.array(x)))
    }
  }
  expect_length(dir(folder, all.files = TRUE, no.. = TRUE), 0)
})

test_that("links are followed, dangling or not, and stay links", {
  skip_on_os("windows")
  withr::local_dir(withr::local_tempdir())
  dir.create("store")
  file.symlink("store/latest", "model")
  file.symlink("v1", "store/latest")
  for (value in c(1, 2)) {
    mx.nd.save(value, "model")
    expect_identical(loaded_values("store/v1"), list(value))
    expect_identical(Sys.readlink(c("model", "store/latest")), c("store/latest", "v1"))
  }
  file.symlink("loop", "loop")
  file.symlink("absent/v1", "lost")
  expect_refused(mx.nd.save(1, "loop"), "file", "symbolic links")
  expect_refused(mx.nd.save(1, "lost"), "file", "lost")
  expect_identical(Sys.readlink(c("loop", "lost")), c("loop", "absent/v1"))
  expect_setequal(dir(all.files = TRUE, no.. = TRUE), c("loop", "lost", "model", "store"))
})

test_that("a new file follows the umask, and a replaced one keeps its mode", {
  skip_on_os("windows")
  umask <- Sys.umask("027")
  withr::defer(Sys.umask(umask))
  file <- withr::local_tempfile()
  mx.nd.save(1, file)
  expect_identical(format(file.mode(file)), "640")
  for (mode in c("666", "600", "754")) {
    Sys.chmod(file, mode, use_umask = FALSE)
    mx.nd.save(2, file)
    expect_identical(format(file.mode(file)), mode)
  }
})

test_that("the draft of a private file is private from its first byte", {
  skip_on_cran()
  skip_if_not(Sys.info()[["sysname"]] == "Linux")
  folder <- withr::local_tempdir()
  file <- file.path(folder, "secret.npy")
  mx.nd.save(1, file)
  Sys.chmod(file, "600")
  # The limit on a file's size ends the process in the middle of writing, which leaves the draft.
  code <- sprintf(".libPaths(%s); mxnd::mx.nd.save(double(1e6), '%s')", deparse1(.libPaths()), file)
  shell <- 'umask 0; ulimit -c 0; ulimit -f 1000; "$0" -e "$1"'
  arguments <- shQuote(c("-c", shell, file.path(R.home("bin"), "Rscript"), code))
  system2("sh", arguments, stderr = FALSE, env = "R_TESTS=")
  draft <- dir(folder, "^[.]mxnd", all.files = TRUE, full.names = TRUE)
  expect_gt(file.size(draft), 0)
  expect_identical(format(file.mode(draft)), "600")
  expect_identical(loaded_values(file), list(1))
})

test_that("a replaced file keeps its group", {
  skip_on_os("windows")
  file <- withr::local_tempfile()
  mx.nd.save(1, file)
  groups <- scan(text = system2("id", "-G", stdout = TRUE), quiet = TRUE)
  other <- setdiff(c(groups, if (file.info(file)$uid == 0) 4321), file.info(file)$gid)[1]
  skip_if(is.na(other) || system2("chgrp", c(other, shQuote(file))) != 0, "only one group")
  Sys.chmod(file, "640")
  mx.nd.save(2, file)
  expect_equal(file.info(file)$gid, other)
  expect_identical(format(file.mode(file)), "640")
  expect_identical(loaded_values(file), list(2))
})

test_that("a replaced file keeps its access control list, or its lack of one", {
  skip_if_not(Sys.info()[["sysname"]] == "Linux")
  os <- python_module("os")
  folder <- withr::local_tempdir()
  files <- file.path(folder, c("listed", "unlisted"))
  lapply(files, mx.nd.save, ndarray = 1)
  # The owner may write, user 4321 may read, and the group and others may do nothing.
  entries <- rbind(
    tag = c(1, 2, 4, 16, 32),
    permissions = c(6, 4, 0, 4, 0),
    id_low = c(-1, 4321, -1, -1, -1),
    id_high = c(-1, 0, -1, -1, -1)
  )
  acl <- writeBin(as.integer(c(2, 0, entries)), raw(), size = 2)
  set <- function(path, kind) {
    python("os.setxattr(p, k, bytes(v))", os = os, p = path, k = kind, v = acl)
  }
  access <- "system.posix_acl_access"
  tryCatch(set(files[[1]], access), error = function(cnd) skip("the file system has no such lists"))
  set(folder, "system.posix_acl_default")
  lapply(files, mx.nd.save, ndarray = 2)
  kept <- python("list(os.getxattr(p, k))", os = os, p = files[[1]], k = access)
  expect_identical(as.raw(kept), acl)
  expect_false(python("k in os.listxattr(p)", os = os, p = files[[2]], k = access))
})
