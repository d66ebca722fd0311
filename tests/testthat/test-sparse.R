gappy <- function(dims) {
  m <- array(sample(c(0, 0, 1.5, -2, NA, NaN, Inf), prod(dims), TRUE), dims)
  `dimnames<-`(m, if (all(dims > 0)) list(seq_len(dims[[1]]), NULL))
}

test_that("row counts leave out NA, NaN and `missing`", {
  on_each_back_end(function(ctx) {
    m <- unname(gappy(c(3000, 50)))
    x <- scrambled(m, ctx, "float32")
    expect_same(mx.nd.row.counts(x), array(as.integer(rowSums(!is.na(m)))))
    expect_same(mx.nd.row.counts(x, 0), array(as.integer(rowSums(m != 0, TRUE))))
    expect_same(mx.nd.row.counts(mx.nd.array(c(0.1, 1), ctx), 0.1), array(0:1))
  })
  expect_identical(names(mx.nd.row.counts(mtcars)), rownames(mtcars))
  expect_refused(mx.nd.row.counts(array(0, 1:3)), "shape", "1 x 2 x 3")
  expect_refused(mx.nd.row.counts(volcano, 1:2), "argument", "`missing`")
})

test_that("sparse forms hold the present values, and give the matrix back", {
  skip_if_not_installed("Matrix")
  classes <- c(csc = "dgCMatrix", csr = "dgRMatrix", triplet = "data.frame")
  for (ctx in test_contexts()) {
    withr::local_seed(1)
    for (m in lapply(list(c(70, 30), c(1, 1), c(0, 3), c(3, 0)), gappy)) {
      for (format in names(classes)) {
        for (missing in c(NA, 0)) {
          sparse <- mx.nd.to.sparse(mx.nd.array(m, ctx), format, missing)
          expect_true(inherits(sparse, classes[[format]]))
          stored <- if (format == "triplet") sparse$value else sparse@x
          expect_length(stored, sum(!is.na(m) & !m %in% missing))
          back <- mx.nd.from.sparse(sparse, missing, ctx = ctx)
          expect_same(back, replace(m, is.na(m), missing))
          expect_identical(ctx(back), ctx)
        }
      }
    }
  }
  m <- gappy(c(9, 7))
  expect_identical(as.matrix(mx.nd.to.sparse(m, "csr", 0)), replace(m, is.na(m), 0))
})

test_that("any of Matrix's sparse classes, and plain triplets, come in", {
  skip_if_not_installed("Matrix")
  expect_same(mx.nd.from.sparse(Matrix::Diagonal(2)), matrix(c(1, NA, NA, 1), 2))
  pattern <- Matrix::sparseMatrix(1, 2, dims = c(2, 2), symmetric = TRUE)
  expect_same(mx.nd.from.sparse(pattern, 0, dtype = "uint8"), matrix(c(0L, 1L, 1L, 0L), 2))
  triplets <- data.frame(i = c(2, 1), j = c(2, 1), x = c(5, 6))
  expect_same(mx.nd.from.sparse(triplets, 0), diag(c(6, 5)))
  expect_refused(mx.nd.from.sparse(triplets, dim = c(1, 2)), "index", "row 2 and column 2")
  expect_refused(mx.nd.from.sparse(triplets[c(1, 2, 1), ]), "index", "twice")
  expect_refused(mx.nd.from.sparse(volcano), "argument", "sparse matrix")
  expect_refused(mx.nd.to.sparse(volcano, "coo"), "argument", "`format`")
})

test_that("`missing` is compared in the array's own type", {
  for (ctx in test_contexts()) {
    for (dtype in float_types) {
      x <- mx.nd.array(rbind(c(1, -9999), c(0, 2)), ctx, dtype)
      expect_identical(as.vector(mx.nd.row.counts(x, missing = -9999)), 1:2)
      expect_identical(mx.nd.to.sparse(x, "triplet", missing = -9999)$value, c(1, 0, 2))
    }
  }
})
