attend_plainly <- function(q, k, v, heads, causal, lengths) {
  result <- array(0, c(nrow(v), dim(q)[-1]))
  part <- function(x, head) (head - 1) * nrow(x) / heads + seq_len(nrow(x) / heads)
  for (example in seq_along(lengths)) {
    for (head in seq_len(heads)) {
      own <- function(x) matrix(x[part(x, head), , example], ncol = ncol(x))
      scores <- crossprod(own(k), own(q)) / sqrt(nrow(q) / heads)
      is_later <- row(scores) > col(scores) + ncol(k) - ncol(q)
      scores[row(scores) > lengths[example] | (causal & is_later)] <- -Inf
      result[part(v, head), , example] <- own(v) %*% proportions(exp(scores), 2)
    }
  }
  result
}

normals <- function(...) array(rnorm(prod(...)), c(...))

test_that("attention matches its formula, for short and long sequences", {
  on_each_back_end(function(ctx) {
    for (keys in c(1, 5, 33, 300, 1100)) {
      for (causal in c(FALSE, TRUE)) {
        inputs <- list(normals(6, min(keys, 40), 3), normals(6, keys, 3), normals(4, keys, 3))
        lengths <- c(keys, 1, sample(keys, 1))
        ours <- function(...) {
          as.array(do.call(
            mx.nd.attention,
            c(lapply(inputs, scrambled, ctx, "float64"), 2, causal, list(...))
          ))
        }
        plainly <- function(lengths) do.call(attend_plainly, c(inputs, list(2, causal, lengths)))
        expect_equal(ours(length = lengths), plainly(lengths), tolerance = 1e-12)
        expect_equal(ours(), plainly(rep(keys, 3)), tolerance = 1e-12)
      }
    }
  })
})

test_that("attention has its derivatives", {
  withr::local_seed(1)
  long <- function(x) mx.nd.tile(x, c(1, 11, 1))
  calls <- alist(
    mx.nd.attention(x, x^2, sin(x), 2, causal = TRUE),
    mx.nd.attention(x, long(x), long(x^2), length = c(32, 2), scale = 2)
  )
  expect_derivatives(calls, normals(2, 3, 2))
})

test_that("attention keeps its scores in one buffer", {
  for (ctx in test_contexts()) {
    x <- mx.nd.wait(mx.rnorm(c(8, 500, 2), ctx = ctx))
    lines <- format(mx.nd.explain(mx.nd.attention(x, x, x, 2, causal = TRUE)))
    stored <- grep("stores .* MB", lines, value = TRUE)
    expect_length(stored, 2)
    expect_length(unique(regmatches(stored, regexpr("buffer [0-9]+", stored))), 1)
  }
})

test_that("dropout drops only under a gradient, and otherwise draws nothing", {
  withr::local_seed(1)
  for (ctx in test_contexts()) {
    x <- mx.nd.ones(c(200, 100), ctx)
    seed <- .Random.seed
    expect_identical(as.array(mx.nd.Dropout(x)), as.array(x))
    expect_identical(.Random.seed, seed)
    f <- function(x, ...) sum(mx.nd.Dropout(x, p = 0.2, ...)^2) / 2
    for (both in c(mx.value.and.grad(f), mx.compile(mx.value.and.grad(f)))) {
      found <- both(x)
      expect_setequal(as.vector(found$grad), c(0, 1.25^2))
      expect_equal(mean(found$grad == 0), 0.2, tolerance = 0.05)
      expect_equal(found$value, sum(found$grad) / 2)
      expect_false(identical(as.array(both(x)$grad), as.array(found$grad)))
    }
    by_column <- as.array(mx.grad(f)(x, axes = 1))
    expect_identical(by_column, by_column[rep(1, 200), ])
    expect_true(all(mx.grad(f, training = FALSE)(x) == 1))
    expect_true(any(mx.nd.Dropout(x, mode = "always") == 0))
    expect_true(all(mx.nd.Dropout(x, p = 1, mode = "always") == 0))
  }
})

test_that("the other random layers draw under a gradient", {
  withr::local_seed(1)
  slopes <- mx.grad(function(x) sum(mx.nd.LeakyReLU(x, act_type = "rrelu")))(rep(-1, 1000))
  expect_equal(range(slopes), c(0.125, 0.334), tolerance = 0.01)
  rnn <- function(x, p) {
    state <- array(0, c(2, 5, 2))
    sum(mx.nd.RNN(x, sin(1:24), state, state_size = 2, num_layers = 2, mode = "rnn_tanh", p = p))
  }
  x <- normals(2, 5, 4)
  expect_identical(rnn(x, 0.5), rnn(x, 0))
  expect_equal(mx.value.and.grad(rnn)(x, 0)$value, rnn(x, 0))
  expect_gt(abs(mx.value.and.grad(rnn)(x, 0.5)$value - rnn(x, 0)), 1e-3)
})

test_that("a recurrent layer with lengths treats each sequence as if it were alone", {
  withr::local_seed(2)
  x <- normals(3, 2, 5)
  parameters <- rnorm(112)
  states <- list(normals(2, 2, 2), normals(2, 2, 2))
  lstm <- function(x, states, ...) {
    lapply(
      FUN = as.array,
      mx.nd.RNN(
        x,
        parameters,
        states[[1]],
        states[[2]],
        ...,
        state_size = 2,
        num_layers = 1,
        mode = "lstm",
        bidirectional = TRUE,
        state_outputs = TRUE
      )
    )
  }
  second <- function(x, steps = TRUE) x[, 2, steps, drop = FALSE]
  for (ctx in test_contexts()) {
    both <- lstm(as.mx.ndarray(x, ctx), states, c(5, 3), use_sequence_length = TRUE)
    alone <- lstm(second(x, 1:3), lapply(states, second))
    expect_equal(c(list(second(both[[1]], 1:3)), lapply(both[-1], second)), alone)
    expect_true(all(second(both[[1]], 4:5) == 0))
  }
  cells <- lstm(x, states, lstm_state_clip_min = -0.01, lstm_state_clip_max = 0.02)[[3]]
  expect_identical(range(cells), c(-0.01, 0.02))
})

test_that("the CTC loss sums over all alignments", {
  withr::local_seed(3)
  scores <- normals(3, 1, 4)
  chances <- proportions(exp(scores[, 1, ]), 2)
  paths <- as.matrix(expand.grid(rep(list(0:2), 4)))
  collapsed <- apply(paths, 1, function(path) gsub("0", "", paste(rle(path)$values, collapse = "")))
  weights <- apply(paths, 1, function(path) prod(chances[cbind(path + 1, 1:4)]))
  for (label in list(numeric(), 2, c(1, 1), c(1, 2, 1), c(2, 2, 1))) {
    loss <- mx.nd.CTCLoss(scores, cbind(c(label, numeric(3 - length(label)))))
    expect_equal(as.vector(loss), -log(sum(weights[collapsed == paste(label, collapse = "")])))
  }
  expect_identical(as.vector(mx.nd.CTCLoss(scores, cbind(c(1, 1, 1)))), 0)
})

test_that("an output layer ignores what is done with it, unless it is told otherwise", {
  x <- matrix(c(1, 0, 2, -Inf, 1, 3), 3)
  errors <- proportions(exp(x), 2) - diag(3)[, c(1, 3)]
  gradient <- mx.grad(function(x, ...) sum(1:6 * mx.nd.SoftmaxOutput(x, c(0, 2), ...)))
  expect_equal(gradient(x), errors)
  expect_equal(gradient(x, out_grad = TRUE), errors * 1:6)
})

test_that("labels that count from 1, and lengths past the end, are refused", {
  x <- matrix(1:6, 3)
  expect_error(mx.nd.softmax.cross.entropy(x, c(1, 3)), "count from 0", class = "mxnd_error_index")
  expect_error(
    mx.nd.SequenceLast(x, c(1, 2, 3), TRUE),
    "outside 1 to 2",
    class = "mxnd_error_index"
  )
  loss <- mx.compile(mx.grad(function(x, y) sum(mx.nd.SoftmaxOutput(x, y))))
  expect_equal(colSums(loss(x, c(0, 1))), c(0, 0))
  expect_error(loss(x, c(0, NA)), class = "mxnd_error_index")
})

test_that("moving statistics are updated even in a list that the gradient is by", {
  x <- matrix(c(1, 10, 3, 30), 2)
  loss <- function(p) sum(mx.nd.BatchNorm(x, p$gamma, p$beta, p$mean, p$var, momentum = 0.5)^3)
  for (gradient in c(mx.grad(loss), mx.compile(mx.grad(loss)))) {
    p <- lapply(list(gamma = 1:2, beta = 1:2, mean = c(0, 0), var = c(1, 1)), mx.nd.array)
    loss(p)
    gradient(p)
    expect_true(all(gradient(p)$mean == 0))
    expect_equal(lapply(p[3:4], as.vector), list(mean = c(1.5, 15), var = c(1, 75.25)))
  }
})

test_that("an optimiser refuses state that it cannot write, and then writes nothing", {
  w <- mx.nd.ones(2)
  state <- mx.nd.zeros(2)
  adam <- function(...) mx.nd.adam.update(w, w, state, ..., lr = 1, out = w)
  expect_error(adam(c(0, 0)), "must be an NDArray", class = "mxnd_error_argument")
  expect_error(adam(state), "the same NDArray", class = "mxnd_error_argument")
  expect_error(adam(mx.nd.zeros(3)), class = "mxnd_error_shape")
  expect_identical(c(as.vector(w), as.vector(state)), c(1, 1, 0, 0))
})

test_that("a compiled step of training learns real data, as the plain one does", {
  x <- array(t(scale(iris[1:4])), c(4, 1, 150))
  y <- as.integer(iris$Species) - 1
  train <- function(ctx, transform) {
    withr::local_seed(1)
    new <- function(x) as.mx.ndarray(x, ctx)
    w <- lapply(list(kernel = normals(2, 1, 4), shift = numeric(4), last = normals(8, 3)), new)
    moving <- lapply(list(numeric(4), rep(1, 4)), new)
    states <- lapply(w, function(own) list(mx.nd.zeros.like(own), mx.nd.zeros.like(own)))
    scores <- function(w) {
      h <- mx.nd.Convolution(x, w$kernel, kernel = 2, num_filter = 4, no_bias = TRUE)
      h <- mx.nd.relu(mx.nd.BatchNorm(h, rep(1, 4), w$shift, moving[[1]], moving[[2]]))
      h <- mx.nd.Dropout(mx.nd.Pooling(h, kernel = 2, pool_type = "avg"), p = 0.1)
      mx.nd.FullyConnected(h, w$last, num_hidden = 3, no_bias = TRUE)
    }
    step <- transform(function(rate) {
      g <- mx.grad(function(w) mx.nd.softmax.cross.entropy(scores(w), y))(w)
      for (k in 1:3) {
        mx.nd.adam.update(w[[k]], g[[k]], states[[k]][[1]], states[[k]][[2]], rate, out = w[[k]])
      }
    })
    for (round in 1:60) {
      step(0.2 / sqrt(round))
    }
    as.array(scores(w))
  }
  for (ctx in test_contexts()) {
    expect_no_warning(scores <- train(ctx, mx.compile))
    expect_gt(mean(max.col(t(scores)) - 1 == y), 0.9)
    expect_equal(scores, train(ctx, identity), tolerance = 1e-6)
  }
})
