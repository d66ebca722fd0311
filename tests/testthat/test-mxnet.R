test_that("results recorded from MXNet are matched", {
  skip_if_not_installed("jsonlite")
  cases <- lapply(readLines(test_path("fixtures", "mxnet-ops.jsonl")), jsonlite::parse_json)
  numbers <- function(array) vapply(array$values, as.double, double(1))
  for (ctx in test_contexts()) {
    for (case in cases) {
      inputs <- lapply(case$inputs, function(x) {
        mx.nd.array(array(numbers(x), unlist(x$dim)), ctx, x$dtype)
      })
      params <- lapply(case$params, unlist)
      args <- if (is.null(params$e1)) c(inputs, params) else c(params, inputs)
      got <- do.call(case$op, args)
      want <- numbers(case$outputs[[1]])
      # Infix operators follow base R where the two differ.
      if (case$family == "operator") {
        base <- as.double(do.call(case$op, lapply(args, as.vector)))
        want[is.na(base)] <- NA
      }
      expect_identical(dim(got), unlist(case$outputs[[1]]$dim), info = case$id)
      close <- as.double(got) == want | abs(as.double(got) - want) <= case$tol * pmax(1, abs(want))
      expect_true(all(ifelse(is.na(want), is.na(as.double(got)), close)), info = case$id)
    }
  }
})
