test_that("the usual work of a script stays on the device, in float32", {
  m <- matrix(sin(1:600), 30, dimnames = list(NULL, letters[1:20]))
  reducers <- c(sum, mean, min, max, prod, sd, var, median, cumsum, stats::sd, "sum")
  uses <- c(
    lapply(reducers, function(fun) function(x) apply(x, 1, fun)),
    rowSums,
    colMeans,
    scale,
    var,
    sort,
    rev,
    diff,
    cumsum,
    tail,
    function(x) sweep(x, 2, 1:20),
    function(x) outer(x[, 1], 1:3, "-"),
    function(x) ifelse(x > 0, x, 0),
    function(x) cbind(x, 1),
    function(x) rep(x, each = 2),
    function(x) round(x, 2),
    function(x) replace(x, x < 0, 0),
    function(x) c(x, 0.5)
  )
  for (ctx in test_contexts()) {
    x <- mx.nd.array(m, ctx)
    for (use in uses) {
      copied <- mx.memory()$fallback
      got <- use(x)
      expect_identical(
        list(mx.nd.dtype(got), ctx(got), mx.memory()$fallback),
        list("float32", ctx, copied)
      )
      expect_same(got, use(single(m)), 1e-4)
    }
  }
})

test_that("a plain array's methods are all ours too", {
  generics <- function(class) attr(utils::methods(class = class), "info")
  implicit <- do.call(
    rbind,
    lapply(c("matrix", "array", "numeric", "double", "integer", "logical"), generics)
  )
  defined <- vapply(
    implicit$generic,
    function(name) {
      homes <- lapply(c("base", "stats", "utils", "graphics", "grDevices"), asNamespace)
      any(vapply(
        homes,
        function(home) {
          exists(paste0(name, ".matrix"), home, inherits = FALSE) ||
            exists(paste0(name, ".numeric"), home, inherits = FALSE)
        },
        NA
      ))
    },
    NA
  )
  expect_gt(sum(defined), 10)
  # glyphJust() takes one number that sets a font's alignment.
  wanted <- setdiff(implicit$generic[defined & !implicit$isS4], "glyphJust")
  expect_identical(setdiff(wanted, generics("MXNDArray")$generic), character())
})

test_that("other functions give base R's answer", {
  withr::local_pdf(NULL)
  m <- unname(as.matrix(mtcars[c(1:12, 3), 1:4]))
  uses <- list(
    as.data.frame,
    summary,
    unique,
    duplicated,
    anyDuplicated,
    format,
    as.list,
    quantile,
    rank,
    order,
    function(x) table(x),
    stats::cor,
    stats::dist,
    as.character,
    toString,
    diag,
    isSymmetric,
    which.max,
    svd,
    boxplot,
    function(x) data.frame(x[, 1], k = x[, 2]),
    function(x) solve(x[2:5, ], x[5:8, 1]),
    function(x) det(x[1:4, ]),
    function(x) stats::coef(stats::lm(x[, 1] ~ x[, -1])),
    function(x) stats::prcomp(x, scale. = TRUE)$sdev,
    function(x) kronecker(x, diag(2)),
    function(x) subset(x, x[, 1] > 20, 2:3),
    function(x) all.equal(x, m),
    function(x) tapply(x[, 1], x[, 2], mean),
    function(x) sapply(split(x[, 1], x[, 2]), max),
    function(x) as.Date(x[, 4], origin = "2020-01-01"),
    function(x) grDevices::as.raster(x / 400),
    function(x) apply(x, 1, function(row) row[[1]] / row[[2]]),
    function(x) var(x, use = "complete.obs"),
    function(x) cbind(x, "a"),
    function(x) c(x, list(1)),
    function(x) graphics::image(x),
    function(x) factor(x[, 2]),
    function(x) rowsum(x, x[, 2]),
    function(x) stats::weighted.mean(x[, 1], x[, 2]),
    function(x) cut(x[, 1], 3),
    function(x) ifelse(x > 20, "high", "low"),
    function(x) mapply(max, x[, 1], x[, 2]),
    function(x) matrix(x, 4),
    function(x) (x[, 1] + 1e-14) %in% m[, 1]
  )
  deep <- function(x) if (is.list(x)) replace(x, TRUE, lapply(x, deep)) else plain(x)
  for (ctx in test_contexts()) {
    for (use in uses) {
      expect_equal(
        deep(use(as.mx.ndarray(m, ctx))),
        deep(use(m)),
        ignore_attr = "call",
        info = deparse1(use)
      )
    }
  }
  expect_output(
    str(mx.nd.array(volcano, mx.cpu())),
    "MXNDArray float32 cpu\\(0\\) \\[1:87, 1:61\\] 100 101"
  )
})

test_that("an operand of another class gets its own method", {
  skip_if(getRversion() < "4.3", "R cannot choose between two methods")
  days <- as.mx.ndarray(1:3)
  expect_identical(as.Date("2020-01-01") + days, as.Date("2020-01-01") + 1:3)
  expect_identical(days * stats::ts(4:6), 1:3 * stats::ts(4:6))
  expect_refused(days + factor(1:3), "dtype", "factor")
})

test_that("ifelse() evaluates only the branches that it takes", {
  expect_identical(plain(ifelse(as.mx.ndarray(c(TRUE, NA)), 1L, stop("taken"))), c(1L, NA))
})

test_that("max.col() breaks ties with base R's own draws", {
  m <- withr::with_seed(1, matrix(round(stats::rnorm(6000), 2) + 1e-7 * 1:6000, ncol = 6))
  both <- function(x) withr::with_seed(2, list(as.vector(max.col(x)), stats::runif(1)))
  for (ctx in test_contexts()) {
    expect_identical(both(as.mx.ndarray(m, ctx)), both(m))
  }
})

test_that("apply() finds a function by name where it was called, and keeps its errors", {
  mine <- function(v) stop(errorCondition("no", class = "mine"))
  expect_error(apply(mx.nd.ones(c(2, 2)), 1, "mine"), class = "mine")
  expect_refused(apply(mx.nd.ones(c(2, 2)), 3, sum), "axis")
})

test_that("our generics coexist with Matrix and float, attached in any order", {
  skip_if_not_installed("Matrix")
  skip_if_not_installed("float")
  for (packages in list(
    c("Matrix", "float", "mxnd"),
    c("mxnd", "float", "Matrix"),
    c("float", "mxnd", "Matrix")
  )) {
    got <- in_new_process(
      attach = packages,
      quote({
        m <- matrix(c(1, 2, 3, 4), 2)
        x <- as.mx.ndarray(m)
        ours <- list(
          rowSums(x),
          colMeans(x),
          sweep(x, 2, 1:2),
          apply(x, 1, sd),
          which(x > 1),
          t(x),
          scale(x),
          ifelse(x > 1, x, 0),
          cbind(x, x)
        )
        theirs <- list(rowSums(Matrix::Matrix(m)), float::dbl(rowSums(float::fl(m))), rowSums(m))
        list(vapply(ours, is.mx.ndarray, NA), mx.memory()$fallback, theirs)
      })
    )
    expect_identical(got, list(rep(TRUE, 9), 0, rep(list(c(4, 6)), 3)), info = toString(packages))
  }
})

test_that("arrays reach socket workers and come back", {
  skip_on_cran()
  skip_if_not(file.exists(file.path(R.home("modules"), "internet.so")), "this R has no sockets")
  cluster <- parallel::makePSOCKcluster(1, master = "127.0.0.1")
  withr::defer(parallel::stopCluster(cluster))
  parallel::clusterCall(cluster, eval, call(".libPaths", .libPaths()))
  for (ctx in test_contexts()) {
    got <- parallel::clusterCall(cluster, "-", mx.nd.array(volcano, ctx), 1)[[1]]
    expect_identical(
      list(as.array(got), mx.nd.dtype(got), ctx(got)),
      list(volcano - 1, "float32", ctx)
    )
  }
})

test_that("Ctrl-C stops long work, and leaves its arrays usable", {
  skip_on_os("windows")
  skip_if(nzchar(Sys.getenv("MXND_SANITIZER")), "compute-sanitizer holds back signals")
  for (ctx in test_contexts()) {
    got <- in_new_process(bquote({
      ctx <- .(ctx)
      x <- mx.nd.ones(2^24, ctx)
      # Each of these would take minutes, and the test's timeout would end it.
      column <- mx.nd.ones(c(2^20, 1), ctx)
      endless <- gamma(column + t(column) + 0.5)
      stopped <- function(work) {
        system(sprintf("(sleep 1; kill -INT %d)", Sys.getpid()), wait = FALSE)
        tryCatch(work, interrupt = function(cnd) "interrupted")
      }
      first <- stopped(
        repeat {
          mx.nd.order(x)
        }
      )
      value <- sum(x)
      # A GPU finishes a kernel that it has started.
      list(first, value, if (ctx$device == "cpu") c(stopped(sum(endless)), sum(column)))
    }))
    expect_identical(
      got,
      list("interrupted", 2^24, if (ctx$device == "cpu") c("interrupted", 2^20))
    )
  }
})
