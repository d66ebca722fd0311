square <- function(ctx, side = 100) {
  as.mx.ndarray(matrix(as.double(seq_len(side^2) %% 31), side), ctx)
}
kinds <- function(x) mx.nd.explain(x)$kernels$kind

test_that("random programs with state agree with base R", {
  count <- as.numeric(Sys.getenv("MXND_STATEFUL_STEPS", 2000))
  contexts <- c(test_contexts(), if (mx.gpu.count() > 0) list(mx.auto()))
  for (ctx in contexts) {
    # Under mx.auto(), the matrices then go to the GPU, and their rows and columns do not.
    withr::local_options(mxnd.gpu.threshold = 5000)
    expect_null(withr::with_seed(1, run_stateful_program(ctx, count)))
    expect_null(withr::with_seed(2, run_stateful_program(ctx, count / 4, 12, 10)))
  }
})

test_that("every primitive waits until its result is needed", {
  for (ctx in test_contexts()) {
    x <- square(ctx)
    works <- alist(
      map = t(x + 1), reduce = colSums(x), scan = cumsum(x), product = crossprod(x, x),
      sort = mx.nd.order(x, along = 1), map = x[c(5, 1, 1, 9, 2), ], concat = cbind(x, x * 2),
      softmax = mx.nd.softmax(x, along = 1), update = `[<-`(x, seq(1, 99, 2), , value = 0),
      scatter = `[<-`(x, c(1, 1:45 * 2), , value = 0), copy = mx.nd.contiguous(t(x)),
      scatter_add = mx.nd.group(c(x), rep(1:2000, 5))
    )
    # crossprod() dispatches from R 4.4.
    for (k in which(names(works) != "product" | getRversion() >= "4.4.0")) {
      expect_true(names(works)[[k]] %in% kinds(eval(works[[k]])), label = deparse1(works[[k]]))
    }
  }
})

test_that("a stencil is one kernel, with fixed edges, wrapped ones or padding", {
  stencils <- alist(
    (u[-1, -1] - u[-100, -100]) * (u * 2)[-1, -100],
    u[c(100, 1:99), ] + u[c(2:100, 1), ] + u[, c(100, 1:99)] + u[, c(1, 1:99)] - 4 * u,
    u[c(100, 1:99), c(2:100, 1)] * 2,
    rbind(0, u[-100, ]) + cbind(u[, -1], 0),
    `[<-`(u, 2:99, 2:99, value = (u[1:98, 2:99] + u[3:100, 2:99]) / 2)
  )
  for (ctx in test_contexts()) {
    u <- square(ctx)
    for (stencil in stencils) {
      result <- eval(stencil)
      expect_length(kinds(result), 1)
      expect_identical(as.array(result), eval(stencil, list(u = as.array(u))))
    }
  }
})

test_that("a part of a pending array is computed without the rest, unless that could warn", {
  for (ctx in test_contexts()) {
    x <- square(ctx)
    expect_identical(mx.nd.explain(exp(x)[1:50, ] + 1)$buffers, 8 * 5000)
    expect_identical(warnings_of(as.vector(sqrt(x - 1)[1:2])), "NaNs produced")
  }
})

test_that("equal work is done once, and one kernel stores several results", {
  for (ctx in test_contexts()) {
    x <- square(ctx)
    expect_length(mx.nd.explain(exp(x * 2) + exp(x * 2) * exp(x * 3))$steps, 6)
    twice <- sweep(x, 2, colSums(x)) * sweep(x, 2, colSums(x), "+")
    expect_identical(kinds(twice), c("reduce", "map"))
    shared <- sin(x)
    other <- shared * 2
    expect_length(mx.nd.explain(shared + 1)$buffers, 2)
    expect_identical(kinds(shared + 1), "map")
    expect_identical(as.array(other), as.array(shared) * 2)
  }
})

test_that("steps of a loop turn in two buffers, and changes are made in place", {
  for (ctx in test_contexts()) {
    u <- changed <- square(ctx)
    for (step in 1:5) {
      u <- (u[c(100, 1:99), ] + u[c(2:100, 1), ]) / 2
      changed[seq(1, 99, 2), seq(step, 100)] <- step
    }
    expect_length(kinds(u), 5)
    expect_length(mx.nd.explain(u)$buffers, 2)
    expect_identical(kinds(colSums(u^2)), c(rep("map", 5), "reduce"))
    expect_identical(kinds(changed), rep("update", 5))
    expect_length(mx.nd.explain(changed)$buffers, 1)
  }
})

test_that("a loop is planned once, whatever its numbers and wherever it reads", {
  for (ctx in test_contexts()) {
    x <- square(ctx)
    run <- function(rounds) {
      before <- ffi_plan_count()
      for (round in rounds) {
        sum(exp(x[, round + 0:49] / round) - colMeans(x * round))
      }
      ffi_plan_count() - before
    }
    run(1:3)
    # Short results wait to be computed together, which may take a plan or two.
    expect_lte(run(4:50), 2)
  }
})

test_that("from its first rounds, a loop reuses buffers with no help from R's collector", {
  for (ctx in test_contexts()) {
    loops <- alist(x <- mx.nd.wait(a + a), x <- mx.nd.wait(x + a), sum(x <- sin(x) + a))
    for (loop in loops) {
      gc()
      mx.memory(release = TRUE)
      x <- a <- mx.runif(2^20, ctx = ctx)
      before <- mx.memory()$live
      for (round in 1:12) {
        eval(loop)
      }
      after <- mx.memory()
      expect_lte(after$live + after$pooled - before, 6.1 * 2^22, label = deparse1(loop))
    }
  }
})

test_that("an array that gave up its buffer has the same values, and warns and draws only once", {
  for (ctx in test_contexts()) {
    gc()
    x <- mx.runif(2^14, -1, 1, ctx = ctx)
    works <- alist(
      log(x),
      mx.rnorm(2^14, ctx = ctx),
      cumsum(exp(x)),
      c(rowSums(cbind(x, tanh(x))))
    )
    for (work in works) {
      # This also makes buffer recycling forget its wrong guesses.
      gc()
      mx.memory(release = TRUE)
      first <- warnings_of(want <- as.vector(mx.nd.wait(result <- eval(work))) + 0)
      expect_length(first, as.integer(identical(work[[1]], quote(log))))
      sum(result)
      for (round in 1:8) {
        mx.nd.wait(x + round)
      }
      expect_gt(length(kinds(result)), 0, label = deparse1(work))
      expect_identical(expect_silent(as.vector(result)), want)
    }
  }
})

test_that("every kept round of a loop has its own values, in whatever order they are read", {
  for (ctx in test_contexts()) {
    for (waits in c(FALSE, TRUE)) {
      x <- mx.nd.zeros(10000, ctx)
      rounds <- lapply(1:300, function(i) x <<- if (waits) mx.nd.wait(x + 1) else x + 1)
      for (order in list(300:1, 1:300)) {
        expect_identical(vapply(rounds[order], mean, 0), order + 0)
      }
    }
  }
})

test_that("a million steps with no read neither overflow the stack nor grow", {
  skip_on_cran()
  for (len in c(4, 300)) {
    x <- mx.nd.zeros(len, mx.cpu(), "float64")
    for (i in seq_len(5e5)) {
      x <- x + 1
    }
    expect_lte(length(mx.nd.explain(x)$steps), 200)
    expect_identical(mean(x), 5e5)
  }
})

test_that("a sum that is never read does not keep every term alive", {
  for (ctx in test_contexts()) {
    total <- 0
    for (i in 1:60) {
      term <- mx.nd.ones(2^20, ctx) * i
      total <- total + term
      sum(term)
      mx.nd.wait(term)
    }
    expect_lte(length(mx.nd.explain(total)$inputs), 33)
    expect_identical(mean(total), 1830)
  }
})

test_that("ifelse() leaves its test pending only where that cannot be told", {
  for (ctx in test_contexts()) {
    x <- square(ctx)
    plain <- as.array(x)
    lazily <- ifelse(x > 3, x * 2, -x)
    expect_match(mx.nd.explain(lazily)$steps, "3.0 < x1", all = FALSE)
    expect_identical(as.array(lazily), ifelse(plain > 3, plain * 2, -plain))
    drawn <- FALSE
    with_default <- function(x, other = drawn <<- TRUE) ifelse(x >= 0, x > 3, other)
    untaken <- alist(
      ifelse(x >= 0, x, undefined + 1), ifelse(x >= 0, x, x + 1:3), ifelse(x >= 0, x, stop("no")),
      ifelse(x < 0, "text", x), ifelse(x < 0, 0.5, x > 3), with_default(x)
    )
    for (call in untaken) {
      expect_same(expect_silent(eval(call)), eval(call, list(x = plain)), info = deparse1(call))
    }
    expect_false(drawn)
    expect_error(expect_no_warning(ifelse(x > 3, x, undefined + 1)), "undefined")
    expect_match(warnings_of(ifelse(x > 3, x, x + 1:3)), "longer object")
  }
})

test_that("scatter-add takes any number of repeats, and always adds in the same order", {
  withr::local_seed(1)
  for (ctx in test_contexts()) {
    for (sizes in list(c(1, 1), c(33, 2), c(1025, 1025), c(70000, 3), c(70000, 5000))) {
      values <- stats::rnorm(sizes[[1]])
      group <- replace(sample.int(sizes[[2]], sizes[[1]], TRUE), 2, NA)[seq_along(values)]
      sums <- replicate(2, as.vector(mx.nd.group(as.mx.ndarray(values, ctx), group)))
      expect_equal(sums[seq_len(length(sums) / 2)], c(unname(tapply(values, group, sum))))
      expect_identical(sums[seq_len(length(sums) / 2)], sums[-seq_len(length(sums) / 2)])
    }
  }
})
