# Three analyses that loop in R over small pieces of their data. ../../programs/common.R describes
# their parts.
programs <- list()

# This learns a logistic regression from one row at a time.
programs$by_row <- list(
  steps = by_size(100, 10, 2, 1),
  make = function(n) {
    x <- normal(1, n / 20, 20)
    list(x = x, y = as.integer(uniform(2, n / 20) < plogis(drop(x %*% sin(1:20)))))
  },
  run = function(inputs, loop) {
    x <- inputs$x
    y <- inputs$y
    beta <- rep(0, ncol(x))
    for (i in seq_len(nrow(x))) {
      row <- x[i, ]
      beta <- beta + (y[i] - plogis(sum(row * beta))) * row / sqrt(100 + i)
    }
    list(beta)
  }
)

# This scores each reading of a sensor against the thirty before it.
programs$by_window <- list(
  steps = by_size(100, 10, 1, 1),
  make = function(n) list(x = cumsum(normal(1, n / 100)) / 10 + normal(2, n / 100)),
  run = function(inputs, loop) {
    x <- inputs$x
    score <- numeric(length(x))
    for (i in 31:length(x)) {
      window <- x[(i - 30):(i - 1)]
      score[i] <- (x[i] - mean(window)) / sd(window)
    }
    list(score)
  }
)

# This follows a drifting level with a Kalman filter, one observation at a time.
programs$by_element <- list(
  steps = by_size(100, 10, 1, 1),
  make = function(n) list(y = cumsum(normal(1, n)) / 10 + normal(2, n)),
  run = function(inputs, loop) {
    y <- inputs$y
    level <- numeric(length(y))
    level[1] <- y[1]
    variance <- 1
    for (i in 2:length(y)) {
      gain <- (variance + 0.01) / (variance + 1.01)
      level[i] <- level[i - 1] + gain * (y[i] - level[i - 1])
      variance <- (1 - gain) * (variance + 0.01)
    }
    list(level)
  }
)
