# This finds percentile intervals for the median and the Gini coefficient of incomes.
programs$bootstrap_income <- list(
  steps = by_size(20, 5, 1, 1),
  make = function(n) list(income = exp(10 + 0.8 * normal(1, n / 100))),
  run = function(inputs, loop) {
    set.seed(1)
    gini <- function(x) sum((2 * seq_along(x) - length(x) - 1) * sort(x)) / (length(x) * sum(x))
    draws <- replicate(100, {
      resample <- sample(inputs$income, replace = TRUE)
      c(median(resample), gini(resample))
    })
    interval <- apply(draws, 1, quantile, c(0.025, 0.975))
    list(interval[, 1], interval[, 2], apply(draws, 1, sd))
  }
)

# This finds the standard errors of a linear model by resampling its cases.
programs$bootstrap_regression <- list(
  steps = by_size(20, 4, 1, 1),
  make = function(n) {
    x <- cbind(1, normal(1, n / 20, 19))
    list(x = x, y = drop(x %*% cos(1:20)) + (1 + abs(x[, 2])) * normal(2, n / 20))
  },
  run = function(inputs, loop) {
    set.seed(2)
    draws <- matrix(NA_real_, 25, ncol(inputs$x))
    for (b in 1:25) {
      i <- sample(nrow(inputs$x), replace = TRUE)
      x <- inputs$x[i, ]
      draws[b, ] <- solve(crossprod(x), crossprod(x, inputs$y[i]))
    }
    list(colMeans(draws), apply(draws, 2, sd))
  }
)

# This compares two arms on many outcomes, and controls the family-wise error by permuting the
# labels and keeping the largest t statistic.
programs$permutation_test <- list(
  steps = by_size(6, 3, 1, 1),
  make = function(n) {
    treated <- uniform(1, n / 100) < 0.5
    effect <- outer(treated, (1:100 / 100)^4) * 100 / sqrt(n)
    list(y = normal(2, n / 100, 100) + effect, treated = treated)
  },
  run = function(inputs, loop) {
    set.seed(3)
    welch <- function(treated) {
      a <- inputs$y[treated, ]
      b <- inputs$y[!treated, ]
      (colMeans(a) - colMeans(b)) / sqrt(apply(a, 2, var) / nrow(a) + apply(b, 2, var) / nrow(b))
    }
    observed <- welch(inputs$treated)
    largest <- replicate(15, max(abs(welch(sample(inputs$treated)))))
    list(observed, largest, 1 - ecdf(largest)(abs(observed)))
  }
)

# This samples a dose-response curve by Metropolis steps in many chains at once.
programs$metropolis <- list(
  steps = by_size(20, 3, 1, 1),
  make = function(n) {
    dose <- seq(-2, 2, length.out = 10)
    list(
      dose = dose,
      deaths = qbinom(uniform(1, 10), 20, plogis(0.3 + 1.2 * dose)),
      start = 0.3 * normal(2, n / 100, 2) + rep(c(0.3, 1.2), each = n / 100)
    )
  },
  run = function(inputs, loop) {
    set.seed(4)
    theta <- inputs$start
    chains <- nrow(theta)
    deaths <- matrix(inputs$deaths, chains, length(inputs$deaths), byrow = TRUE)
    posterior <- function(theta) {
      p <- plogis(theta[, 1] + outer(theta[, 2], inputs$dose))
      rowSums(dbinom(deaths, 20, p, log = TRUE)) + rowSums(dnorm(theta, 0, 2.5, log = TRUE))
    }
    current <- posterior(theta)
    accepted <- 0
    for (iteration in 1:12) {
      proposal <- theta + matrix(rnorm(2 * chains, sd = 0.25), chains)
      proposed <- posterior(proposal)
      accept <- log(runif(chains)) < proposed - current
      theta[accept, ] <- proposal[accept, ]
      current <- ifelse(accept, proposed, current)
      accepted <- accepted + mean(accept)
    }
    list(colMeans(theta), cov(theta), accepted, quantile(-theta[, 1] / theta[, 2], c(0.05, 0.95)))
  }
)

# This samples a probit regression by data augmentation in twenty chains, and checks their mixing.
programs$gibbs_probit <- list(
  steps = by_size(20, 4, 1, 1),
  make = function(n) {
    x <- cbind(1, normal(1, n / 200, 4))
    list(x = x, y = drop(x %*% sin(1:5)) / 3 + normal(2, n / 200) > 0)
  },
  run = function(inputs, loop) {
    set.seed(5)
    x <- inputs$x
    chains <- 20
    side <- 2 * inputs$y - 1
    covariance <- solve(crossprod(x) + diag(ncol(x)) / 4)
    root <- t(chol(covariance))
    beta <- matrix(0, ncol(x), chains)
    draws <- array(0, c(20, ncol(x), chains))
    for (iteration in 1:20) {
      eta <- x %*% beta
      z <- eta - side * qnorm(runif(length(eta)) * pnorm(side * eta))
      beta <- covariance %*% crossprod(x, z) + root %*% matrix(rnorm(length(beta)), ncol(x))
      draws[iteration, , ] <- beta
    }
    kept <- draws[11:20, , ]
    within <- rowMeans(apply(kept, c(2, 3), var))
    between <- apply(colMeans(kept), 1, var)
    list(apply(kept, 2, mean), sqrt(0.9 + between / within))
  }
)
