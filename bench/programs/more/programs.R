# Ten more programs in base R alone, of other kinds. ../common.R describes their parts.
programs <- list()

# Conway's game of life on a torus.
programs$life <- list(
  steps = by_size(600, 100, 10, 4),
  make = function(n) list(board = (uniform(1, side(n), side(n)) > 0.6) + 0),
  step = function(s) {
    b <- s$board
    m <- nrow(b)
    before <- c(m, 1:(m - 1))
    after <- c(2:m, 1)
    around <- b[before, before] + b[before, ] + b[before, after] + b[, before] + b[, after] +
      b[after, before] + b[after, ] + b[after, after]
    list(board = (around == 3 | (b == 1 & around == 2)) + 0)
  },
  run = function(inputs, loop) list(colSums(loop(inputs)$board))
)

# Maxwell's equations on a grid.
programs$fdtd <- list(
  steps = by_size(800, 150, 12, 4),
  make = function(n) lapply(c(ex = 1, ey = 2, hz = 3), uniform, side(n), side(n)),
  step = function(s) {
    m <- nrow(s$hz)
    s$ey[1, ] <- 0.5
    s$ey[-1, ] <- s$ey[-1, ] - 0.5 * (s$hz[-1, ] - s$hz[-m, ])
    s$ex[, -1] <- s$ex[, -1] - 0.5 * (s$hz[, -1] - s$hz[, -m])
    curl <- s$ex[-m, -1] - s$ex[-m, -m] + s$ey[-1, -m] - s$ey[-m, -m]
    s$hz[-m, -m] <- s$hz[-m, -m] - 0.7 * curl
    s
  },
  run = function(inputs, loop) list(rowSums(loop(inputs)$hz^2))
)

# Shortest paths between all pairs, by Floyd and Warshall.
programs$floyd <- list(
  steps = by_size(1000, 300, 30, 10),
  make = function(n) list(d = uniform(1, side(n), side(n))),
  step = function(s) {
    k <- s$k %% nrow(s$d) + 1
    list(d = pmin(s$d, outer(s$d[, k], s$d[k, ], "+")), k = k)
  },
  run = function(inputs, loop) list(colMeans(loop(c(inputs, k = 0))$d))
)

# PageRank by power iteration.
programs$pagerank <- list(
  steps = by_size(3000, 1500, 300, 60),
  make = function(n) list(links = (uniform(1, side(n), side(n)) < 0.2) + 0),
  step = function(s) {
    new <- 0.85 * drop(s$walk %*% s$rank) + 0.15 / nrow(s$walk)
    s$change <- s$change + sum(abs(new - s$rank))
    s$rank <- new / sum(new)
    s
  },
  run = function(inputs, loop) {
    walk <- sweep(inputs$links, 2, colSums(inputs$links), "/")
    s <- loop(list(walk = walk, rank = rep(1 / nrow(walk), nrow(walk)), change = 0))
    list(s$rank, s$change)
  }
)

# A mixture of five normals, by EM.
programs$mixture <- list(
  steps = by_size(400, 60, 6, 2),
  make = function(n) list(x = normal(1, n %/% 5) + floor(5 * uniform(2, n %/% 5)) * 2),
  step = function(s) {
    z <- sweep(outer(s$x, s$mu, "-"), 2, s$sd, "/")
    density <- sweep(exp(-z^2 / 2), 2, s$weight / s$sd, "*")
    share <- density / rowSums(density)
    size <- colSums(share)
    s$mu <- colSums(share * s$x) / size
    s$sd <- sqrt(colSums(share * outer(s$x, s$mu, "-")^2) / size)
    s$weight <- size / length(s$x)
    s
  },
  run = function(inputs, loop) {
    loop(c(inputs, list(mu = 1:5 * 1.5, sd = rep(1, 5), weight = rep(0.2, 5))))[-1]
  }
)

# A network with one hidden layer, by gradient descent.
programs$network <- list(
  steps = by_size(600, 80, 8, 2),
  make = function(n) {
    x <- normal(1, n %/% 20, 20)
    y <- outer(max.col(x[, 1:4], "first"), 1:4, "==") + 0
    list(x = x, y = y, w1 = normal(2, 20, 16) / 5, w2 = normal(3, 16, 4) / 4, bias = numeric(16))
  },
  step = function(s) {
    hidden <- tanh(sweep(s$x %*% s$w1, 2, s$bias, "+"))
    score <- hidden %*% s$w2
    power <- exp(score - apply(score, 1, max))
    error <- (power / rowSums(power) - s$y) / nrow(s$x)
    back <- (error %*% t(s$w2)) * (1 - hidden^2)
    s$w2 <- s$w2 - 0.5 * t(hidden) %*% error
    s$w1 <- s$w1 - 0.5 * t(s$x) %*% back
    s$bias <- s$bias - 0.5 * colSums(back)
    s
  },
  run = function(inputs, loop) loop(inputs)[c("w1", "w2")]
)

# An American put on a binomial tree, for 100 strikes at once. The tree narrows at each step.
programs$lattice <- list(
  steps = by_size(10, 2, 1, 1),
  make = function(n) {
    list(price = 100 * exp(seq(-1, 1, length.out = n %/% 100)), strike = 51:150 + 0)
  },
  run = function(inputs, loop) {
    exercise <- pmax(-outer(inputs$price, inputs$strike, "-"), 0)
    value <- exercise
    for (k in 1:40) {
      m <- nrow(value)
      value <- pmax(0.999 * (value[-1, ] + value[-m, ]) / 2, exercise[1:(m - 1), ])
    }
    list(colMeans(value))
  }
)

# Random-walk Metropolis over many chains, with a chaotic map for its noise.
programs$chains <- list(
  steps = by_size(500, 60, 6, 2),
  make = function(n) list(x = normal(1, n), u = uniform(2, n), v = uniform(3, n)),
  step = function(s) {
    s$u <- (s$u * 5 + 0.137) %% 1
    s$v <- (s$v * 3 + 0.291) %% 1
    density <- function(x) -x^4 / 4 + x^2 / 2
    proposal <- s$x + 2 * (s$u - 0.5)
    accept <- log(s$v) < density(proposal) - density(s$x)
    s$x[accept] <- proposal[accept]
    s$rate <- s$rate + mean(accept)
    s
  },
  run = function(inputs, loop) {
    s <- loop(c(inputs, rate = 0))
    list(mean(s$x^2), s$rate)
  }
)

# The lasso on 20 named columns, by coordinate descent.
programs$lasso <- list(
  steps = by_size(100, 50, 8, 2),
  make = function(n) {
    x <- normal(1, n %/% 20, 20)
    colnames(x) <- paste0("x", 1:20)
    list(x = x, residual = drop(x %*% sin(1:20)) + normal(2, nrow(x)))
  },
  step = function(s) {
    for (j in 1:20) {
      column <- s$x[, j]
      z <- s$b[j] + mean(column * s$residual)
      new <- sign(z) * max(abs(z) - 0.1, 0)
      s$residual <- s$residual - (new - s$b[j]) * column
      s$b[j] <- new
    }
    s
  },
  run = function(inputs, loop) list(loop(c(inputs, list(b = numeric(20))))$b)
)

# A trading rule on moving averages, with its worst loss from a peak.
programs$backtest <- list(
  steps = by_size(200, 30, 3, 1),
  make = function(n) list(returns = normal(1, n) / 1000),
  run = function(inputs, loop) {
    price <- 100 * exp(cumsum(inputs$returns))
    n <- length(price)
    total <- cumsum(price - 100)
    average <- function(width) (total[51:n] - total[(51 - width):(n - width)]) / width
    position <- sign(average(10) - average(50))
    gain <- position[-length(position)] * diff(log(price[51:n]))
    wealth <- cumsum(gain)
    list(max(cummax(wealth) - wealth), mean(gain) / sd(gain), sum(diff(position) != 0))
  }
)
