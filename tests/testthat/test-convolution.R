# A convolution of images in base R, as a product for each tap and group.
convolve_plainly <- function(x, w, stride, pad, dilate, groups) {
  size <- dim(x)[1:2] + 2 * pad
  padded <- array(0, c(size, dim(x)[3:4]))
  padded[pad[1] + seq_len(dim(x)[1]), pad[2] + seq_len(dim(x)[2]), , ] <- x
  places <- (size - (dim(w)[1:2] - 1) * dilate - 1) %/% stride + 1
  result <- matrix(0, prod(places, dim(x)[4]), dim(w)[4])
  filters <- matrix(seq_len(dim(w)[4]), ncol = groups)
  channels <- matrix(seq_len(dim(x)[3]), ncol = groups)
  at <- function(axis, tap) {
    seq(1 + (tap - 1) * dilate[axis], by = stride[axis], length = places[axis])
  }
  taps <- expand.grid(i = seq_len(dim(w)[1]), j = seq_len(dim(w)[2]), g = seq_len(groups))
  for (tap in split(taps, seq_len(nrow(taps)))) {
    part <- padded[at(1, tap$i), at(2, tap$j), channels[, tap$g], , drop = FALSE]
    own <- filters[, tap$g]
    weights <- matrix(w[tap$i, tap$j, , own], nrow(channels))
    result[, own] <- result[, own] + matrix(aperm(part, c(1, 2, 4, 3)), nrow(result)) %*% weights
  }
  aperm(array(result, c(places, dim(x)[4], dim(w)[4])), c(1, 2, 4, 3))
}

# Small whole numbers, whose sums are exact in any order.
wholes <- function(...) array(sample(-2:2, prod(...), TRUE), c(...))

# Checks a convolution exactly. It is linear in each input, so the dot product of a gradient with
# any other value of that input must equal the weighted sum of that value's convolution.
# nolint start: object_usage_linter.
expect_convolution <- function(size, channels, filters, examples, groups = 1, ...) {
  settings <- list(kernel = c(3, 3), stride = c(1, 1), pad = c(1, 1), dilate = c(1, 1))
  settings <- utils::modifyList(settings, list(...))
  plainly <- function(x, w) do.call(convolve_plainly, c(list(x, w, groups = groups), settings[-1]))
  draw <- function() {
    list(
      x = wholes(size, channels * groups, examples),
      w = wholes(settings$kernel, channels, filters * groups)
    )
  }
  own <- draw()
  other <- draw()
  want <- plainly(own$x, own$w)
  head <- wholes(dim(want))
  totals <- c(x = sum(head * plainly(other$x, own$w)), w = sum(head * plainly(own$x, other$w)))
  info <- deparse1(c(size, channels, filters, examples, groups, settings))
  settings <- c(settings, num_filter = filters * groups, num_group = groups, no_bias = TRUE)
  ours <- function(inputs) do.call(mx.nd.Convolution, c(unname(inputs), settings))
  on_each_back_end(function(ctx) {
    for (dtype in c("float32", "float64")) {
      inputs <- lapply(own, scrambled, ctx, dtype)
      gradients <- lapply(mx.grad(function(inputs) sum(head * ours(inputs)))(inputs), as.array)
      found <- mapply(function(a, b) sum(a * b), gradients, other)
      is_right <- identical(as.array(ours(inputs)), want) && identical(found, totals)
      testthat::expect(is_right, paste(info, dtype, format(ctx)))
    }
  })
}
# nolint end

test_that("random convolutions and their gradients are exact", {
  withr::local_seed(1)
  pair <- function(values) sample(values, 2, TRUE)
  for (round in 1:30) {
    kernel <- pair(1:4)
    dilate <- pair(1:2)
    expect_convolution(
      (kernel - 1) * dilate + pair(1:7),
      sample(c(1:5, 8), 1),
      sample(c(1:4, 17, 40), 1),
      sample(3, 1),
      groups = sample(c(1, 1, 2, 3), 1),
      kernel = kernel,
      stride = pair(1:3),
      pad = pair(0:2),
      dilate = dilate
    )
  }
})

test_that("so are those that fill the tiles of a kernel, or share out their depth", {
  skip_on_cran()
  withr::local_seed(2)
  expect_convolution(c(60, 58), 8, 64, 12)
  expect_convolution(c(41, 37), 12, 132, 9, stride = c(2, 1))
  expect_convolution(c(50, 44), 3, 63, 15, kernel = c(5, 3))
  expect_convolution(c(5, 4), 1000, 270, 2)
  expect_convolution(c(30, 30), 130, 260, 8, kernel = c(1, 1), pad = c(0, 0))
  expect_convolution(c(9, 9), 16, 8, 2, kernel = c(1, 1), pad = c(0, 0), stride = c(2, 3))
})

test_that("so are depthwise ones", {
  withr::local_seed(3)
  expect_convolution(c(40, 33), 1, 1, 8, groups = 37)
  expect_convolution(c(9, 12), 1, 2, 2, groups = 32, stride = c(2, 2))
  expect_convolution(c(6, 5), 1, 1, 1, groups = 260, stride = c(2, 1), dilate = c(2, 2))
})

test_that("threads do not change a convolution's bits", {
  withr::local_seed(4)
  x <- mx.rnorm(c(40, 40, 6, 8), ctx = mx.cpu())
  w <- mx.rnorm(c(3, 3, 6, 20), ctx = mx.cpu())
  f <- function(w) sum(mx.nd.Convolution(x, w, kernel = c(3, 3), num_filter = 20, no_bias = TRUE)^2)
  with_threads <- function(count) {
    local_threads(count)
    lapply(mx.value.and.grad(f)(w), as.vector)
  }
  expect_identical(with_threads(1), with_threads(5))
})

test_that("convolutions, their transposes and pooling have second derivatives", {
  skip_on_cran()
  withr::local_seed(5)
  calls <- alist(
    mx.nd.Convolution(x, x[1:2, , ], 1:2, kernel = 2, stride = 2, pad = 1, num_filter = 2),
    mx.nd.Deconvolution(x, x, kernel = 4, stride = 3, dilate = 2, adj = 1, num_filter = 2),
    mx.nd.Pooling(x, kernel = 3, stride = 2, pad = 1),
    mx.nd.Pooling(x, kernel = 2, stride = 2, pool_type = "avg"),
    mx.nd.col2im(mx.nd.im2col(x, kernel = 2, pad = 1)^2, 4, kernel = 2, pad = 1)
  )
  expect_derivatives(calls, array(sample(16) / 16, c(4, 2, 2)))
})

test_that("channels may come first, and a batch may be empty", {
  x <- wholes(5, 4, 3, 2)
  w <- wholes(2, 3, 3, 4)
  first <- c(3, 1, 2, 4)
  run <- function(x, w, ...) {
    as.array(mx.nd.Convolution(x, w, 1:4, kernel = 2:3, num_filter = 4, ...))
  }
  expect_identical(run(aperm(x, first), aperm(w, first), layout = "NHWC"), aperm(run(x, w), first))
  expect_identical(dim(run(x[, , , 0], w, pad = c(1, 0))), c(6L, 2L, 4L, 0L))
})

test_that("shapes that do not fit are named", {
  x <- mx.nd.zeros(c(4, 4, 3, 1))
  w <- mx.nd.zeros(c(3, 3, 3, 2))
  blamed <- function(...) {
    args <- utils::modifyList(list(x, w, bias = 1:2, kernel = c(3, 3), num_filter = 2), list(...))
    tryCatch(do.call(mx.nd.Convolution, args), mxnd_error = function(cnd) cnd$arg)
  }
  expect_identical(blamed(kernel = 3), "kernel")
  expect_identical(blamed(dilate = c(2, 1)), "kernel")
  expect_identical(blamed(num_filter = 3), "weight")
  expect_identical(blamed(num_group = 2), "num_group")
  expect_identical(blamed(stride = c(0, 1)), "stride")
  expect_identical(blamed(bias = NULL), "bias")
  expect_identical(blamed(no_bias = TRUE), "bias")
})
