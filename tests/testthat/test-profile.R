test_that("a profile counts kernels, and names each call that falls back", {
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(volcano + 0, ctx)
    slowly <- function(values) Reduce(function(a, b) Sys.sleep(0.02), base::colSums(values)[1:2])
    environment(slowly) <- globalenv()
    profile <- mx.profile({
      as.matrix(x)
      for (round in 1:3) base::colSums(x)
      summary(x)
      base::apply(x, 1, function(v) Sys.sleep(0.001))
      slowly(x)
      nchar(x)
      exp(x / 100)
    })
    expect_s3_class(profile, "data.frame")
    calls <- profile[profile$kind == "fallback", ]
    rownames(calls) <- calls$what
    named <- c("base::colSums(x)", "summary(x)", "base::colSums(values)")
    expect_identical(calls[named, "count"], c(3, 1, 1))
    expect_identical(calls["base::colSums(x)", "bytes"], 3 * 8 * length(volcano))
    # The call is timed until it returns, which is after its sleeps.
    expect_gte(calls$seconds[startsWith(calls$what, "base::apply")], 0.08)
    expect_gte(profile$seconds[profile$kind == "R"], 0.019)
    expect_identical(nrow(calls), 5L)
    on_device <- profile$what == toupper(ctx$device)
    expect_gte(profile$count[on_device], 1)
    expect_identical("transfer" %in% profile$kind, ctx$device == "gpu")
    expect_output(print(profile), "fallback +base::colSums\\(x\\) +3 +[0-9.]+ +127")
  }
})

test_that("native work has no fallbacks, and a profile ends with its code", {
  x <- mx.nd.array(volcano)
  expect_false("fallback" %in% mx.profile(quantile(colSums(x[-1, ])))$kind)
  expect_identical(mx.profile(1)$kind, "R")
  expect_error(mx.profile(stop("early")), "early")
  expect_silent(summary(x))
  outer <- mx.profile({
    inner <- mx.profile(summary(x))
    unique(x)
  })
  expect_identical(inner$what[inner$kind == "fallback"], "summary(x)")
  expect_identical(outer$what[outer$kind == "fallback"], "unique(x)")
})
