# Negative log-likelihoods as their users would write them, each with a point to check it at.
likelihoods <- function() {
  withr::local_seed(3)
  x <- cbind(1, scale(as.matrix(datasets::mtcars[c("wt", "hp")])))
  am <- datasets::mtcars$am
  carb <- datasets::mtcars$carb
  mpg <- datasets::mtcars$mpg
  waiting <- datasets::faithful$waiting / 10
  returns <- 100 * diff(log(as.vector(datasets::EuStockMarkets[1:60, 1])))
  nile <- as.vector(datasets::Nile)[1:40] / 100
  flowers <- as.matrix(datasets::iris[1:50, 1:3])
  times <- stats::rweibull(32, 1.5, 2)
  event <- stats::rbinom(32, 1, 0.7)
  group <- rep(1:8, 4)
  logsumexp <- function(v) max(v) + log(sum(exp(v - max(v))))
  model <- function(start, nll, replayable = TRUE) {
    list(start = start, nll = nll, replayable = replayable)
  }
  list(
    logistic = model(c(0, 0, 0), function(b) -sum(dbinom(am, 1, plogis(x %*% b), log = TRUE))),
    poisson = model(c(1, 0.1, 0.2), function(b) {
      eta <- drop(x %*% b)
      sum(exp(eta) - carb * eta + lgamma(carb + 1))
    }),
    negative_binomial = model(c(1, 0, 0, 0), function(p) {
      -sum(dnbinom(carb, mu = exp(x %*% p[1:3]), size = exp(p[4]), log = TRUE))
    }),
    robust = model(c(a = 20, b = -3, scale = 1, df = 1.5), function(p) {
      residuals <- (mpg - p["a"] - p["b"] * x[, 2]) / exp(p[["scale"]])
      -sum(stats::dt(residuals, exp(p["df"]), log = TRUE) - p[["scale"]])
    }),
    mixture = model(c(0, 5, 8, 0, 0), function(p) {
      weights <- c(plogis(p[1]), 1 - plogis(p[1]))
      densities <- sapply(1:2, function(k) weights[k] * dnorm(waiting, p[1 + k], exp(p[3 + k])))
      -sum(log(rowSums(densities)))
    }),
    weibull = model(c(0, 0.5, 0.1), function(p) {
      scale <- exp(p[2] + p[3] * x[, 2])
      dead <- dweibull(times, exp(p[1]), scale, log = TRUE)
      alive <- pweibull(times, exp(p[1]), scale, lower.tail = FALSE, log.p = TRUE)
      -sum(ifelse(event == 1, dead, alive))
    }),
    cox = model(c(0.2, -0.1), function(b) {
      latest <- order(times, decreasing = TRUE)
      eta <- as.vector(x[latest, -1] %*% b)
      -sum((eta - log(cumsum(exp(eta))))[event[latest] == 1])
    }),
    garch = model(c(0.2, 0.15, 0.7), function(p) {
      h <- numeric(length(returns))
      h[1] <- var(returns)
      for (t in 2:length(returns)) {
        h[t] <- p[1] + p[2] * returns[t - 1]^2 + p[3] * h[t - 1]
      }
      -sum(dnorm(returns, 0, sqrt(h), log = TRUE))
    }),
    kalman = model(c(0.3, -1), function(p) {
      level <- nile[1]
      variance <- 10
      total <- 0
      for (y in nile) {
        spread <- variance + exp(p[1])
        total <- total + log(spread) + (y - level)^2 / spread
        level <- level + variance / spread * (y - level)
        variance <- variance * (1 - variance / spread) + exp(p[2])
      }
      total / 2
    }),
    hidden_markov = model(c(-1, -1.5, 5.5, 8), function(p) {
      moves <- diag(2)
      moves[1, 2] <- plogis(p[1])
      moves[2, 1] <- plogis(p[2])
      diag(moves) <- 2 - rowSums(moves)
      forward <- matrix(0, 20, 2)
      state <- c(0.5, 0.5)
      for (t in 1:20) {
        forward[t, ] <- (state %*% moves) * dnorm(waiting[t], p[3:4], 0.6)
        state <- forward[t, ] / sum(forward[t, ])
      }
      -sum(log(rowSums(forward)))
    }),
    multivariate = model(c(5, 3.4, 1.5, -1, -1, -1.5, 0.2, 0.05, 0.01), function(p) {
      root <- diag(exp(p[4:6]))
      root[lower.tri(root)] <- p[7:9]
      sigma <- root %*% t(root)
      (sum(mahalanobis(flowers, p[1:3], sigma)) + nrow(flowers) * log(det(sigma))) / 2
    }),
    gaussian_process = model(c(1, 0, 0.5), function(p) {
      kernel <- exp(p[1]) * exp(-outer(x[, 2], x[, 2], "-")^2 / exp(p[2]))
      root <- chol(kernel + diag(exp(p[3]), nrow(x)))
      z <- backsolve(root, mpg - mean(mpg), transpose = TRUE)
      sum(z^2) / 2 + sum(log(diag(root)))
    }),
    multinomial = model(c(0.1, -0.5, 0.2, 0.3, 0.4, -0.1), function(p) {
      scores <- cbind(0, x %*% matrix(p, 3))
      chosen <- cbind(seq_along(am), datasets::mtcars$gear - 2)
      sum(apply(scores, 1, logsumexp)) - sum(scores[chosen])
    }),
    ordinal = model(c(-0.5, 0, -0.4), function(p) {
      cuts <- c(-Inf, cumsum(c(p[1], exp(p[2]))), Inf)
      level <- datasets::mtcars$gear - 2
      -sum(log(pnorm(cuts[level + 1] - p[3] * x[, 2]) - pnorm(cuts[level] - p[3] * x[, 2])))
    }),
    random_effects = model(c(1, -0.5), function(p) {
      nodes <- seq(-3, 3, length.out = 7)
      weights <- dnorm(nodes) / sum(dnorm(nodes))
      each <- lapply(split(carb, group), function(counts) {
        given <- vapply(nodes, function(z) prod(dpois(counts, exp(p[1] + exp(p[2]) * z))), 0)
        log(sum(weights * given))
      })
      -sum(unlist(each))
    }),
    zero_inflated = model(c(-1, 0.7), function(p) {
      counts <- carb - 1
      terms <- log1p(-plogis(p[1])) + dpois(counts, exp(p[2]), log = TRUE)
      terms[counts == 0] <- log(plogis(p[1]) + exp(terms[counts == 0]))
      -sum(terms)
    }),
    huber = model(c(20, -4.3), replayable = FALSE, function(b) {
      r <- abs(mpg - b[1] - b[2] * x[, 2])
      if (b[1] < 0) Inf else sum(r[r <= 2]^2) / 2 + sum(2 * r[r > 2] - 2)
    })
  )
}
