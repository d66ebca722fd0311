# Random programs with state, run on plain matrices and on NDArrays side by side. The values stay
# small whole numbers, so every result is exact and the two must agree to the bit.

# nolint start: object_usage_linter. It cannot see the other helpers.

# Each gives a new matrix from `a`, `b` and `c`. The other variables are from stateful_inputs().
stateful_steps <- alist(
  (a + b) %% 97, (a * 3 - b + c) %% 89, ifelse(a > b, a - b, c), floor(sqrt(abs(a * b))),
  (a^3 + is.na(b)) %% 83, (a[before, ] + a[after, ] + b[, left] - 2 * a) %% 79,
  (a[before, left] + b) %% 73, t(t(a) + t(b[rev(seq_len(m)), ])) %% 71,
  rbind(0, a[-1, ]) + cbind(b[, -n], k) - c, `dim<-`(rev(c(a)) + c(b), c(m, n)) %% 67,
  a[rows, ] - b[, columns], `dim<-`(a[everywhere], c(m, n)),
  sweep(a, 2, colSums(b, na.rm = TRUE) %% 7), a + rowSums(b > c, na.rm = TRUE) %% 5,
  (a + outer(b[, j], c[i, ], "-")) %% 61, (a[, 1:4] %*% b[1:4, ] + c) %% 59,
  apply(a, 2, cumsum) %% 53, `dim<-`(sort(a, na.last = TRUE), c(m, n)),
  a + sum(b, na.rm = TRUE) %% 3 + max(c, 0, na.rm = TRUE) %% 2, `[<-`(a, i, j, value = k),
  `[<-`(a, , j, value = a[, j %% n + 1] + 1), `[<-`(a, i, , value = b[m + 1 - i, ]),
  `[<-`(a, rows[1:9], j, value = b[1:9]), `[<-`(a, 2:100, value = a[1:99]),
  `[<-`(a, seq(1, m, by = 2), , value = k), `[<-`(a, rows, , value = b),
  `[<-`(a, b == k, value = 0),
  `[<-`(a, 2:(m - 1), 2:(n - 1), value = (a[3:m, 2:(n - 1)] + a[2:(m - 1), 1:(n - 2)]) %% 47)
)

stateful_inputs <- function(m, n) {
  list(
    m = m,
    n = n,
    i = sample.int(m, 1),
    j = sample.int(n, 1),
    k = as.double(sample.int(9, 1)),
    before = c(m, 1:(m - 1)),
    after = c(2:m, 1),
    left = c(1, 1:(n - 1)),
    rows = sample.int(m, m, TRUE),
    columns = sample.int(n),
    everywhere = sample.int(m * n)
  )
}

# Ways to read an array. Each gives the same for the plain values.
stateful_reads <- list(
  plain,
  function(x) sum(x, na.rm = TRUE),
  function(x) x[[3, 2]],
  function(x) plain(x[, 2] * 2),
  function(x) plain(colSums(x * 2, na.rm = TRUE)),
  function(x) unclass(x) + 0
)

# Ways to make an equal array that has a handle of its own.
stateful_trips <- list(
  function(x) unserialize(serialize(x, NULL)),
  function(x) {
    file <- withr::local_tempfile(fileext = ".npy")
    mx.nd.save(x, file)
    mx.nd.copyto(mx.nd.load(file)[[1]], ctx(x))
  },
  function(x) as.mx.ndarray(as.array(x), ctx(x)),
  function(x) mx.nd.wait(mx.nd.contiguous(x + 0, "row"))
)

# A GPU may turn NA into NaN.
agrees <- function(got, want) {
  identical(is.na(got), is.na(want)) && all(got == want, na.rm = TRUE)
}

# One variable: its plain values, and the NDArray that must have them.
stateful_pair <- function(ctx, m, n) {
  plain <- matrix(as.double(sample.int(50, m * n, TRUE)), m)
  plain[sample.int(m * n, sample(0:1, 1, prob = c(4, 1)))] <- NA
  list(plain = plain, ours = as.mx.ndarray(plain, ctx))
}

# Applies one random step `rounds` times, as a loop would. The result becomes `a` each time.
stateful_step <- function(pairs, rounds) {
  step <- pick(stateful_steps)
  inputs <- stateful_inputs(nrow(pairs$a$plain), ncol(pairs$a$plain))
  waits <- stats::runif(1) < 0.3
  # Evaluate the step as a user's code. In a package's code, mxnd would take repeated subscripts for
  # a loop over elements, and switch to plain values.
  home <- list2env(inputs, parent = as.environment("package:mxnd"))
  for (round in seq_len(rounds)) {
    pairs$a <- lapply(c(plain = "plain", ours = "ours"), function(side) {
      result <- eval(step, lapply(pairs, `[[`, side), home)
      if (!is.null(dimnames(result))) {
        dimnames(result) <- NULL
      }
      if (waits) mx.nd.wait(result) else result
    })
  }
  pairs$a
}

# Writes `from` into all of `to`, or into a slice of it, through `out`.
stateful_write <- function(to, from) {
  columns <- seq_len(sample.int(ncol(to$plain), 1))
  if (stats::runif(1) < 0.5) {
    mx.nd.negative(from$ours, out = to$ours)
    to$plain <- -from$plain
  } else {
    slice <- mx.nd.slice(to$ours, 0, length(columns))
    mx.nd.negative(from$ours[, columns, drop = FALSE], out = slice)
    to$plain[, columns] <- -from$plain[, columns]
  }
  to
}

# Runs about `count` steps. Gives the first disagreement in words, or NULL.
run_stateful_program <- function(ctx, count, m = 96, n = 90) {
  variables <- replicate(5, stateful_pair(ctx, m, n), simplify = FALSE)
  history <- list()
  done <- 0
  while (done < count) {
    chosen <- sample.int(length(variables), 3, TRUE)
    pairs <- stats::setNames(variables[chosen], c("a", "b", "c"))
    action <- sample(
      c("step", "loop", "write", "read", "recall", "trip", "new", "collect"),
      1,
      prob = c(50, 6, 5, 12, 6, 3, 3, 0.5)
    )
    rounds <- if (action == "loop") sample(c(3, 8, 40), 1) else 1
    done <- done + rounds
    if (action %in% c("step", "loop")) {
      variables[[sample.int(length(variables), 1)]] <- stateful_step(pairs, rounds)
      # A sum has a handle of its own, so no later write reaches it.
      history[[sample.int(min(length(history) + 1, 30), 1)]] <- lapply(pairs$b, `+`, 0)
    } else if (action == "write") {
      variables[[chosen[[1]]]] <- stateful_write(pairs$a, pairs$b)
    } else if (action == "trip") {
      variables[[chosen[[1]]]]$ours <- pick(stateful_trips)(pairs$a$ours)
    } else if (action == "new") {
      variables[[chosen[[1]]]] <- stateful_pair(ctx, m, n)
    } else if (action == "collect") {
      gc(full = FALSE)
    } else {
      pair <- if (action == "recall" && length(history) > 0) pick(history) else pairs$a
      read <- pick(stateful_reads)
      if (!agrees(read(pair$ours), read(pair$plain))) {
        return(sprintf("A %s after %d steps disagrees.", action, done))
      }
    }
  }
  is_right <- vapply(c(variables, history), function(pair) agrees(plain(pair$ours), pair$plain), NA)
  if (!all(is_right)) "A value disagrees at the end."
}

# nolint end
