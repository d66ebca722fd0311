flowers <- as.matrix(iris[1:4])

local_shards <- function(x = flowers, count = 10, env = parent.frame()) {
  kinds <- rep_len(c(".npy", ".params", ".safetensors", ".npz"), count)
  files <- file.path(withr::local_tempdir(.local_envir = env), paste0(seq_len(count), kinds))
  rows <- split(seq_len(nrow(x)), cut(seq_len(nrow(x)), count))
  Map(function(rows, file) mx.nd.save(x[rows, ], file), rows, files)
  files
}

local_daemons <- function(count = 2, env = parent.frame()) {
  testthat::skip_if_not_installed("mirai", "2.5.0")
  withr::local_envvar(R_TESTS = "", R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep))
  mirai::daemons(url = "tcp://127.0.0.1:0")
  withr::defer(mirai::daemons(0), env)
  mirai::launch_local(count)
  deadline <- Sys.time() + 60
  while (mirai::info()[["connections"]] < count && Sys.time() < deadline) {
    Sys.sleep(0.05)
  }
}

# Returns `f` without its environment, so that the test's variables are not sent to a daemon.
portable <- function(f) {
  environment(f) <- globalenv()
  f
}

map_quietly <- function(...) {
  mx.nd.map.blocks(..., .progress = FALSE)
}

covariance <- function(shards, ...) {
  moments <- portable(function(x, before = identity) {
    before(x)
    list(n = nrow(x), sums = colSums(x), products = crossprod(x))
  })
  total <- map_quietly(shards, moments, ..., reduce = function(a, b) Map(`+`, a, b))
  as.array((total$products - outer(total$sums, total$sums) / total$n) / (total$n - 1))
}

# Kills its process the first time that any process calls it on a block that starts with `value`.
assassin <- function(value, env = parent.frame()) {
  marker <- withr::local_tempfile(.local_envir = env)
  portable(eval(bquote(function(x) {
    if (x[[1]] == .(value) && dir.create(.(marker), showWarnings = FALSE)) {
      tools::pskill(Sys.getpid(), tools::SIGKILL)
    }
  })))
}

test_that("an array is cut in order along any dimension, with its labels", {
  a <- array(1:210, c(5, 6, 7), list(letters[1:5], NULL, LETTERS[1:7]))
  blocks <- map_quietly(a, identity, .along = 3, .size = 3)
  expect_true(all(vapply(blocks, is.mx.ndarray, NA)))
  expect_identical(lapply(blocks, as.array), list(a[, , 1:3], a[, , 4:6], a[, , 7, drop = FALSE]))
  expect_identical(map_quietly(c(1, 2, 3), sum, 10, .size = 2), list(13, 13))
  expect_identical(map_quietly(iris[1:4], nrow), list(150L))
  expect_identical(map_quietly(mx.nd.zeros(c(5, 2^21)), nrow), list(2L, 2L, 1L))
  expect_identical(map_quietly(a, function(x) NULL, .size = 3), list(NULL, NULL))
  expect_identical(map_quietly(flowers[0, ], nrow), list())
  expect_null(map_quietly(character(), nrow, reduce = "+"))
})

test_that("shards are listed under their names, or folded from the left", {
  shards <- stats::setNames(local_shards(count = 3), c("a", "b", "c"))
  expect_identical(map_quietly(shards, nrow), list(a = 50L, b = 50L, c = 50L))
  first <- function(x) x[[1]]
  expect_identical(map_quietly(shards, first, reduce = "-"), 5.1 - 7 - 6.3)
  sums <- map_quietly(shards, mx.nd.sum, along = 1, reduce = `+`)
  expect_equal(as.vector(sums), unname(colSums(flowers)))
  expect_identical(map_quietly(shards[[1]], function(x, e) e, quote(a + b)), list(quote(a + b)))
})

test_that("a shard with several arrays needs one chosen", {
  file <- withr::local_tempfile(fileext = ".safetensors")
  mx.nd.save(list(a = c(1, 2), b = c(3, 4)), file)
  expect_refused(map_quietly(file, sum), "format", "holds 2 arrays")
  expect_identical(map_quietly(file, sum, .array = "b"), list(7))
  expect_identical(map_quietly(file, sum, .array = 1), list(3))
  expect_refused(map_quietly(file, sum, .array = "c"), "format", "lacks")
  expect_refused(map_quietly(file, sum, .array = 3), "format", "lacks")
})

test_that("a fold does not keep the results", {
  live <- function() {
    gc()
    mx.memory()$live
  }
  before <- live()
  ones <- function(x) {
    if (x[[1]] == 40) {
      expect_lt(live() - before, 4 * 2^20)
    }
    mx.nd.ones(2^18, mx.cpu())
  }
  expect_identical(mean(map_quietly(1:40, ones, .size = 1, reduce = "+")), 40)
})

test_that("bad arguments are named before any block runs", {
  never <- function(x) stop("ran")
  expect_refused(map_quietly(list(1), never), "dtype", "`x`")
  expect_refused(map_quietly(NA_character_, never), "argument", "`x`")
  expect_refused(map_quietly(1, "no such function"), "argument", "`f`")
  for (arg in c("reduce", ".along", ".size", ".retries", ".patience", ".compute")) {
    given <- stats::setNames(list(flowers, never, -1), c("", "", arg))
    expect_identical(expect_refused(do.call(map_quietly, given), "argument")$arg, arg)
  }
})

test_that("a long run reports its progress, and a short one does not", {
  expect_silent(mx.nd.map.blocks(1:3, sum, .size = 1))
  slow <- function(x) Sys.sleep(if (x[[1]] == 1) 2.1 else 0)
  said <- paste(capture_messages(mx.nd.map.blocks(1:3, slow, .size = 1)), collapse = "")
  expect_match(said, "1 of 3 blocks.*s left.*3 of 3 blocks")
})

for (daemons in c(0, 2)) {
  test_that(paste("a fault names its block and its cause, with daemons:", daemons), {
    if (daemons > 0) {
      local_daemons(daemons)
    }
    shards <- local_shards()
    fussy <- portable(function(x) if (x[[1]] > 6) stop("too long: 100%s") else 0)
    error <- expect_refused(map_quietly(flowers, fussy, .size = 50), "block")
    expect_match(error$message, "^Block 2 of 3 .51 to 100 of dimension 1. failed: too long: 100%s")
    expect_identical(list(error$block, error$parent$message), list(2L, "too long: 100%s"))
    expect_refused(map_quietly(shards, nrow, reduce = sqrt), "block", "Block 2 .* in `reduce`")
    roots <- portable(function(x) sqrt(-x))
    expect_warning(map_quietly(flowers, roots), "NaNs produced")
    writeBin(readBin(shards[[9]], "raw", 200), shards[[9]])
    expect_refused(map_quietly(shards, sum), "format", "Block 9 of 10 .*9.npy.*ends early")
    unlink(shards[[4]])
    expect_refused(map_quietly(shards, sum, reduce = "+"), "file", "Block 4 of 10 .*4.npz")
    expect_identical(map_quietly(1:4, sum, .size = 2), list(3L, 7L))
  })
}

test_that("draws depend on the seed and the block, and leave the caller's generator alone", {
  withr::local_preserve_seed()
  withr::defer(assign("stream", NULL, the))
  draws <- function(seed) {
    mx.set.seed(seed)
    draw <- portable(function(x) c(as.vector(mx.rnorm(2)), stats::runif(1)))
    c(unlist(map_quietly(1:8, draw, .size = 1)), as.vector(mx.runif(1)))
  }
  set.seed(1)
  before <- .Random.seed
  here <- draws(5)
  expect_identical(.Random.seed, before)
  expect_false(anyDuplicated(c(here, draws(6))) > 0)
  local_daemons()
  expect_identical(draws(5), here)
})

test_that("daemons give the covariance of shards, also when one is killed midway", {
  shards <- local_shards()
  here <- covariance(shards)
  expect_equal(here, stats::cov(flowers), tolerance = 1e-12)
  local_daemons()
  expect_identical(covariance(shards), here)
  withr::with_dir(dirname(shards[[1]]), expect_identical(covariance(basename(shards)), here))
  expect_identical(covariance(shards, before = assassin(flowers[[76, 1]])), here)
  expect_identical(mirai::info()[["connections"]], 1L)
})

test_that("daemons give XGBoost's scores of shards, also when one is killed midway", {
  skip_if_not_installed("xgboost")
  shards <- local_shards()
  params <- list(objective = "binary:logistic", nthread = 1)
  model <- mx.xgb.train(params, flowers, iris$Species == "versicolor", nrounds = 5)
  score <- portable(function(x, model, before = identity) {
    before(x)
    mx.xgb.predict(model, x)
  })
  scores <- function(...) as.vector(map_quietly(shards, score, model, ..., reduce = c))
  here <- scores()
  expect_identical(here, stats::predict(model, flowers))
  local_daemons()
  expect_identical(scores(), here)
  expect_identical(scores(assassin(flowers[[76, 1]])), here)
  expect_identical(mirai::info()[["connections"]], 1L)
})

test_that("a block that kills every daemon ends the call", {
  local_daemons()
  fatal <- portable(function(x) tools::pskill(Sys.getpid(), tools::SIGKILL))
  expect_refused(map_quietly(1, fatal, .retries = 0), "block", "died each time.* 1 in all")
  expect_refused(map_quietly(1, fatal, .patience = 0.3), "block", "No daemon")
})

test_that("local daemons share out the machine, and follow the caller's settings", {
  local_daemons()
  threads <- portable(function(x) mx.info()$threads)
  expect_identical(map_quietly(1, threads), list(max(mx.info()$threads %/% 2L, 1L)))
  withr::local_options(mxnd.threads = 6, mxnd.gpu.threshold = 0)
  expect_identical(map_quietly(1, threads), list(3L))
  place <- portable(function(x) {
    Sys.sleep(0.3)
    c(format(ctx(mx.nd.ones(1))), sprintf("gpu(%d)", mx.info()$gpu.auto))
  })
  places <- function() unique(map_quietly(1:4, place, .size = 1, reduce = rbind))
  got <- places()
  expect_identical(nrow(got), if (mx.gpu.count() > 1) 2L else 1L)
  expect_identical(got[, 1], sub("gpu(NA)", "cpu(0)", got[, 2], fixed = TRUE))
  expect_identical(anyNA(mx.info()$gpu.auto), mx.gpu.count() == 0)
  local_default_context(mx.cpu())
  expect_setequal(places()[, 1], "cpu(0)")
})

test_that("an interrupt cancels the blocks that are out, and leaves the daemons fit for more", {
  skip_on_os("windows")
  skip_if_not_installed("mirai", "2.5.0")
  # This process may be a shell's background job, in which R mostly ignores interrupts.
  got <- in_new_process(bquote({
    .(local_daemons)()
    finished <- tempfile()
    slow <- .(portable)(function(x, caller, finished) {
      if (x[[1]] == 1) {
        tools::pskill(caller, tools::SIGINT)
      }
      for (step in 1:600) Sys.sleep(0.05)
      file.create(finished)
    })
    stopped <- tryCatch(
      mx.nd.map.blocks(1:9, slow, Sys.getpid(), finished, .size = 1),
      interrupt = function(cnd) TRUE
    )
    list(stopped, mx.nd.map.blocks(1:4, sum, .size = 1, reduce = "+"), file.exists(finished))
  }))
  expect_identical(got, list(TRUE, 10L, FALSE))
})
