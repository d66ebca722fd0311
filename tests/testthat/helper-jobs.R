# Six jobs in base R alone, as R users write them. Each has `inputs(size)`, plain arrays that grow
# with `size`, and `run`, which takes those or NDArrays. bench/jobs.R times them.

jobs <- list()

jobs$climate <- list(
  inputs = function(size) {
    dims <- c(round(180 * sqrt(size)), round(90 * sqrt(size)), 480)
    cube <- array(stats::rnorm(prod(dims), 15, 8), dims)
    cube[sample.int(length(cube), length(cube) / 50)] <- NA
    list(cube = cube)
  },
  run = function(cube) {
    month <- rep_len(1:12, dim(cube)[3])
    anomaly <- cube
    for (m in 1:12) {
      slab <- cube[, , month == m]
      normal <- apply(slab, c(1, 2), mean, na.rm = TRUE)
      anomaly[, , month == m] <- sweep(slab, c(1, 2), normal)
    }
    spread <- apply(anomaly, c(1, 2), sd, na.rm = TRUE)
    z <- sweep(anomaly, c(1, 2), spread, "/")
    list(apply(ifelse(abs(z) > 2, 1, 0), 3, mean, na.rm = TRUE), spread)
  }
)

jobs$kmeans <- list(
  inputs = function(size) {
    n <- round(1e5 * size)
    list(points = matrix(stats::rnorm(n * 20), n) + rep_len(1:8, n))
  },
  run = function(points) {
    k <- 8
    centres <- points[1:k, ]
    for (round in 1:10) {
      distance <- outer(rowSums(points^2), rowSums(centres^2), "+") - 2 * points %*% t(centres)
      cluster <- apply(distance, 1, which.min)
      for (j in 1:k) {
        centres[j, ] <- colMeans(points[cluster == j, , drop = FALSE])
      }
    }
    list(centres, cluster)
  }
)

jobs$softmax <- list(
  inputs = function(size) {
    n <- round(1e5 * size)
    x <- matrix(stats::rnorm(n * 50), n)
    list(x = x, y = max.col(x[, 1:10] + stats::rnorm(n * 10), "first"))
  },
  run = function(x, y) {
    target <- outer(y, 1:10, "==") * 1
    weights <- matrix(0, ncol(x), 10)
    for (step in 1:20) {
      scores <- x %*% weights
      p <- exp(scores - apply(scores, 1, max))
      p <- p / rowSums(p)
      weights <- weights - 0.5 * t(x) %*% (p - target) / nrow(x)
    }
    list(weights, -mean(log(rowSums(p * target))), mean(max.col(p, "first") == y))
  }
)

jobs$heat <- list(
  inputs = function(size) {
    n <- round(1000 * sqrt(size))
    list(u = matrix(stats::runif(n * n), n))
  },
  run = function(u) {
    i <- 2:(nrow(u) - 1)
    for (step in 1:200) {
      u[i, i] <- u[i, i] +
        0.2 * (u[i - 1, i] + u[i + 1, i] + u[i, i - 1] + u[i, i + 1] - 4 * u[i, i])
    }
    list(u)
  }
)

jobs$paths <- list(
  inputs = function(size) {
    list(shocks = matrix(stats::rnorm(250 * round(6e4 * size)), 250))
  },
  run = function(shocks) {
    dt <- 1 / nrow(shocks)
    prices <- 100 * exp(apply((0.03 - 0.2^2 / 2) * dt + 0.2 * sqrt(dt) * shocks, 2, cumsum))
    alive <- apply(prices, 2, min) > 80
    payoff <- ifelse(alive, pmax(colMeans(prices) - 100, 0), 0)
    list(mean(payoff), sd(payoff), apply(prices, 2, max))
  }
)

jobs$images <- list(
  inputs = function(size) {
    dims <- c(64, 64, 3, round(1500 * size))
    list(images = array(sample(0:255, prod(dims), TRUE), dims))
  },
  run = function(images) {
    images <- images / 255
    centre <- apply(images, 3, mean)
    spread <- apply(images, 3, sd)
    z <- sweep(sweep(images, 3, centre), 3, spread, "/")
    z <- ifelse(z > 1.5, 1.5, ifelse(z < -1.5, -1.5, z))
    list(aperm(z, c(3, 1, 2, 4)))
  }
)
