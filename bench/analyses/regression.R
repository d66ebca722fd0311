# This fits a logistic regression by iteratively reweighted least squares.
programs$logistic_irls <- list(
  steps = by_size(60, 10, 1, 1),
  make = function(n) {
    x <- cbind(1, normal(1, n / 10, 9))
    list(x = x, y = as.integer(uniform(2, n / 10) < plogis(drop(x %*% sin(1:10)) / 2)))
  },
  run = function(inputs, loop) {
    x <- inputs$x
    y <- inputs$y
    beta <- rep(0, ncol(x))
    for (iteration in 1:8) {
      eta <- drop(x %*% beta)
      p <- plogis(eta)
      w <- p * (1 - p)
      z <- eta + (y - p) / w
      information <- crossprod(x, w * x)
      beta <- drop(solve(information, crossprod(x, w * z)))
    }
    se <- sqrt(diag(solve(information)))
    deviance <- -2 * sum(dbinom(y, 1, plogis(drop(x %*% beta)), log = TRUE))
    list(beta, se, deviance)
  }
)

# This fits claim rates by Poisson regression, with a QR decomposition in each round, and tests
# the fit against one common rate.
programs$poisson_irls <- list(
  steps = by_size(40, 6, 1, 1),
  make = function(n) {
    x <- cbind(1, normal(1, n / 8, 7))
    exposure <- 0.5 + 2 * uniform(2, n / 8)
    rate <- exp(drop(x %*% cos(1:8)) / 5)
    list(x = x, exposure = exposure, claims = qpois(uniform(3, n / 8), exposure * rate))
  },
  run = function(inputs, loop) {
    x <- inputs$x
    y <- inputs$claims
    offset <- log(inputs$exposure)
    mu <- y + 0.5
    for (iteration in 1:6) {
      z <- log(mu) - offset + (y - mu) / mu
      decomposition <- qr(sqrt(mu) * x)
      beta <- qr.coef(decomposition, sqrt(mu) * z)
      mu <- exp(drop(x %*% beta) + offset)
    }
    se <- sqrt(diag(chol2inv(qr.R(decomposition))))
    common <- inputs$exposure * sum(y) / sum(inputs$exposure)
    ratio <- 2 * sum(dpois(y, mu, log = TRUE) - dpois(y, common, log = TRUE))
    pearson <- sum((y - mu)^2 / mu)
    list(beta, se, ratio, pchisq(pearson, nrow(x) - ncol(x), lower.tail = FALSE))
  }
)

# This fits a negative binomial regression by maximum likelihood, with an analytic gradient.
programs$negbin_optim <- list(
  steps = by_size(20, 4, 1, 1),
  make = function(n) {
    x <- cbind(1, normal(1, n / 20, 19))
    mu <- exp(1 + drop(x %*% sin(1:20)) / 8)
    list(x = x, y = qnbinom(uniform(2, n / 20), size = 3, mu = mu))
  },
  run = function(inputs, loop) {
    x <- inputs$x
    y <- inputs$y
    loss <- function(par) {
      -mean(dnbinom(y, size = exp(par[1]), mu = exp(drop(x %*% par[-1])), log = TRUE))
    }
    gradient <- function(par) {
      size <- exp(par[1])
      mu <- exp(drop(x %*% par[-1]))
      shrink <- size / (size + mu)
      by.size <- digamma(y + size) - digamma(size) + log(shrink) + (mu - y) / (size + mu)
      -c(size * mean(by.size), crossprod(x, (y - mu) * shrink) / length(y))
    }
    start <- c(1, log(mean(y)), rep(0, ncol(x) - 1))
    fit <- optim(start, loss, gradient, method = "L-BFGS-B", control = list(factr = 1e3))
    list(fit$value, round(fit$par, 2))
  }
)

# This fits Huber's robust regression, and estimates the scale again in each round.
programs$huber <- list(
  steps = by_size(30, 6, 1, 1),
  make = function(n) {
    x <- cbind(1, normal(1, n / 10, 9))
    list(x = x, y = drop(x %*% (1:10)) + qt(uniform(2, n / 10), 2))
  },
  run = function(inputs, loop) {
    x <- inputs$x
    y <- inputs$y
    beta <- qr.solve(x, y)
    for (iteration in 1:8) {
      residual <- y - drop(x %*% beta)
      spread <- mad(residual)
      w <- pmin(1, 1.345 * spread / abs(residual))
      beta <- solve(t(x) %*% (w * x), t(x) %*% (w * y))
    }
    list(beta, spread, mean(w < 1), quantile(residual, c(0.05, 0.25, 0.75, 0.95)))
  }
)

# This chooses the penalty of a ridge regression by leave-one-out error, from one SVD.
programs$ridge_path <- list(
  steps = by_size(30, 6, 1, 1),
  make = function(n) {
    x <- normal(1, n / 50, 50) + normal(2, n / 50)
    list(x = x, y = drop(x %*% sin(1:50)) / 10 + 3 * normal(3, n / 50))
  },
  run = function(inputs, loop) {
    x <- scale(inputs$x)
    y <- inputs$y - mean(inputs$y)
    s <- svd(x)
    uty <- drop(crossprod(s$u, y))
    lambdas <- 10^seq(0, 5, length.out = 30)
    press <- sapply(lambdas, function(lambda) {
      shrink <- s$d^2 / (s$d^2 + lambda)
      fitted <- s$u %*% (shrink * uty)
      leverage <- s$u^2 %*% shrink
      mean(((y - fitted) / (1 - leverage))^2)
    })
    best <- lambdas[which.min(press)]
    list(press, best, s$v %*% (s$d / (s$d^2 + best) * uty))
  }
)
