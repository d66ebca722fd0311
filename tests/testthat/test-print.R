test_that("a small array prints its dims, dtype and device, then its values", {
  m <- matrix(c(1:5, NA), 2, dimnames = list(c("a", "b"), NULL))
  for (ctx in test_contexts()) {
    header <- sprintf("<MXNDArray 2 x 3, int32, %s(%d)>", ctx$device, ctx$device_id)
    expect_identical(capture.output(as.mx.ndarray(m, ctx)), c(header, capture.output(m)))
  }
})

test_that("a large array prints its corners, and copies nothing else", {
  for (ctx in test_contexts()) {
    copied <- mx.memory()$fallback
    lines <- capture.output(mx.nd.array(volcano, ctx))
    expect_match(lines[[2]], "\\[,3\\] +\\[,59\\]")
    cells <- function(k) scan(text = sub(".*]", "", lines[[k]]), what = "", quiet = TRUE)
    expect_identical(cells(8), rep("...", 7))
    expect_identical(cells(13), append(as.character(volcano[87, c(1:3, 59:61)]), "...", 3))
    expect_identical(lines[[14]], "# 5,247 more values")
    expect_identical(mx.memory()$fallback, copied)
  }
  expect_output(print(as.mx.ndarray(seq_len(1e5))), "\\[100000\\] *\n.* 100000")
  expect_output(print(as.mx.ndarray(c(pi, NA, 1:2000)), digits = 3), "3.14 +NA .* [.]{3} ")
  expect_false(any(grepl("[0-9] +[.]{3}", capture.output(mx.nd.ones(c(2000, 6))))))
  expect_output(print(as.mx.ndarray(EuStockMarkets)), "DAX")
  expect_lt(length(capture.output(mx.nd.zeros(rep(2, 16)))), 40)
})

test_that("reports print what they hold", {
  expect_output(print(mx.gpu(1)), "gpu\\(1\\)")
  expect_output(print(mx.info()), mx.info()$simd)
  expect_output(print(mx.memory()), "cpu\\(0\\)")
  expect_identical(
    capture.output(mx.nd.explain(tanh(mx.nd.array(volcano) / 2))),
    c(
      paste(
        "2 steps would run in 1 kernel on cpu(0):",
        "5307 values are below the GPU threshold of 8388608."
      ),
      "  x1: float32, 87 x 61, on cpu(0)",
      "Kernel 1: map over 87 x 61, on cpu(0)",
      "  t1 = x1 / 2.0",
      "  t2 = tanh(t1)",
      "  stores t2 in buffer 1 (21.2 kB)"
    )
  )
})
