test_that("six base R scripts give the same results on NDArrays, without falling back", {
  for (name in names(jobs)) {
    inputs <- withr::with_seed(1, jobs[[name]]$inputs(0.01))
    want <- do.call(jobs[[name]]$run, inputs)
    for (ctx in test_contexts()) {
      copied <- mx.memory()$fallback
      got <- do.call(jobs[[name]]$run, lapply(inputs, as.mx.ndarray, ctx))
      # `%*%` dispatches from R 4.3.
      if (getRversion() >= "4.3.0" || !name %in% c("kmeans", "softmax")) {
        expect_lte(mx.memory()$fallback - copied, 0, name)
      }
      expect_equal(lapply(got, plain), want, tolerance = 1e-10, info = name)
    }
  }
})
