test_that("results recorded from MXNet are matched, at once and through fusion", {
  cases <- forward_cases()
  check <- function(ctx) {
    make <- function(values, dtype) mx.nd.array(values, ctx, dtype)
    expect_null(unlist(lapply(cases, mismatch, make)))
  }
  check(mx.cpu())
  on_each_back_end(check)
})

test_that("they are matched from any memory order, and in float64", {
  cases <- forward_cases()
  for (ctx in test_contexts()) {
    withr::local_seed(1)
    expect_null(unlist(lapply(cases, mismatch, function(values, dtype) {
      scrambled(values, ctx, dtype)
    })))
    wide <- function(values, dtype) scrambled(values, ctx, sub("float32", "float64", dtype))
    # At the edges float32 overflows, where float64 does not.
    ordinary <- Filter(function(case) is.null(case$edge), cases)
    expect_null(unlist(lapply(ordinary, function(case) {
      mismatch(case, wide, typed = FALSE, tol = max(case$tol, 1e-6))
    })))
  }
})

test_that("every operator writes its results through `out`", {
  cases <- registry_cases()
  cases <- Filter(function(case) length(case$outputs) > 0, cases)
  cases <- cases[!duplicated(vapply(cases, `[[`, "", "op"))]
  for (ctx in test_contexts()) {
    missed <- lapply(cases, function(case) {
      out <- lapply(case$outputs, function(x) mx.nd.zeros(unlist(x$dim), ctx, x$dtype))
      args <- recorded_arguments(case, function(values, dtype) mx.nd.array(values, ctx, dtype))
      do.call(case$op, c(args, list(out = if (length(out) == 1) out[[1]] else out)))
      if (!all(mapply(is_close, out, lapply(case$outputs, recorded_values), case$tol))) case$id
    })
    expect_null(unlist(missed))
  }
})

test_that("each of MXNet's operators is exported, with its formals in order", {
  table <- utils::read.delim(test_path("fixtures", "mxnet-ops.tsv"), quote = "")
  expect_equal(nrow(table), 268)
  expect_identical(setdiff(table$r_name, getNamespaceExports("mxnd")), character())
  for (row in split(table, table$r_name)) {
    theirs <- strsplit(row$formals, ",")[[1]]
    ours <- names(formals(row$r_name))
    expect_identical(ours[seq_along(theirs)], theirs, info = row$r_name)
  }
})

test_that("NULL means an operator's own default", {
  for (case in registry_cases()) {
    given <- c(names(case$params), unlist(case$args), case$list_arg, "...")
    rest <- setdiff(names(formals(case$op)), given)
    case$params <- c(case$params, stats::setNames(vector("list", length(rest)), rest))
    expect_null(mismatch(case, function(values, dtype) mx.nd.array(values, dtype = dtype)))
  }
})
