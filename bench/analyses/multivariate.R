# This fits a mixture of three normal distributions by EM, starting from the quantiles.
programs$mixture_em <- list(
  steps = by_size(30, 4, 1, 1),
  make = function(n) {
    component <- 1 + floor(3 * uniform(1, n / 4)^2)
    list(x = c(-2, 1, 5)[component] + c(1, 0.6, 1.5)[component] * normal(2, n / 4))
  },
  run = function(inputs, loop) {
    x <- inputs$x
    mu <- unname(quantile(x, c(0.2, 0.6, 0.9)))
    sigma <- rep(sd(x) / 2, 3)
    weight <- rep(1 / 3, 3)
    for (iteration in 1:5) {
      joint <- sapply(1:3, function(k) weight[k] * dnorm(x, mu[k], sigma[k]))
      total <- rowSums(joint)
      resp <- joint / total
      size <- colSums(resp)
      weight <- size / length(x)
      mu <- colSums(resp * x) / size
      sigma <- sqrt(colSums(resp * outer(x, mu, "-")^2) / size)
    }
    list(weight, mu, sigma, sum(log(total)))
  }
)

# This fits a mixture of three Gaussians with full covariances by EM, and labels each case.
programs$mixture_multivariate <- list(
  steps = by_size(20, 4, 1, 1),
  make = function(n) {
    centres <- 2 * normal(1, 3, 10)
    list(x = centres[rep_len(1:3, n / 10), ] + normal(2, n / 10, 10))
  },
  run = function(inputs, loop) {
    x <- inputs$x
    means <- lapply(1:3, function(k) x[k, ])
    covariances <- rep(list(cov(x)), 3)
    weight <- rep(1 / 3, 3)
    for (iteration in 1:2) {
      logp <- matrix(0, nrow(x), 3)
      for (k in 1:3) {
        distance <- mahalanobis(x, means[[k]], covariances[[k]])
        logp[, k] <- log(weight[k]) - (distance + log(det(2 * pi * covariances[[k]]))) / 2
      }
      top <- pmax(logp[, 1], logp[, 2], logp[, 3])
      loglik <- top + log(rowSums(exp(logp - top)))
      resp <- exp(logp - loglik)
      weight <- colMeans(resp)
      for (k in 1:3) {
        means[[k]] <- colSums(resp[, k] * x) / sum(resp[, k])
        centred <- sweep(x, 2, means[[k]])
        covariances[[k]] <- crossprod(centred, resp[, k] * centred) / sum(resp[, k])
      }
    }
    list(weight, unlist(means), sum(loglik), tabulate(max.col(resp, "first"), 3))
  }
)

# This finds the principal components of standardised measurements, and screens the cases by
# Hotelling's statistic and by what five components leave unexplained.
programs$pca <- list(
  steps = by_size(40, 8, 1, 1),
  make = function(n) list(x = normal(1, n / 50, 5) %*% normal(2, 5, 50) + normal(3, n / 50, 50)),
  run = function(inputs, loop) {
    fit <- prcomp(inputs$x, scale. = TRUE)
    explained <- cumsum(fit$sdev^2) / sum(fit$sdev^2)
    scores <- fit$x[, 1:5]
    loadings <- fit$rotation[, 1:5]
    hotelling <- rowSums(sweep(scores, 2, fit$sdev[1:5], "/")^2)
    left <- rowSums((scale(inputs$x) - scores %*% t(loadings))^2)
    list(explained, rowSums(loadings^2), quantile(hotelling, 0.99), quantile(left, 0.99))
  }
)

# This finds eight clusters by Lloyd's algorithm.
programs$kmeans <- list(
  steps = by_size(20, 3, 1, 1),
  make = function(n) {
    centres <- normal(1, 8, 20)
    list(x = centres[rep_len(1:8, n / 20), ] + 1.5 * normal(2, n / 20, 20))
  },
  run = function(inputs, loop) {
    x <- inputs$x
    centres <- x[1:8, ]
    for (iteration in 1:3) {
      distance <- outer(rowSums(x^2), rowSums(centres^2), "+") - 2 * x %*% t(centres)
      cluster <- apply(distance, 1, which.min)
      size <- tabulate(cluster, 8)
      centres <- rowsum(x, cluster) / size
    }
    list(centres, size, sum((x - centres[cluster, ])^2))
  }
)

# This clusters cases by Ward's method, and compares cuts of the tree by their mean silhouettes.
programs$silhouette <- list(
  steps = by_size(30, 8, 1, 1),
  make = function(n) {
    m <- side(n)
    list(x = normal(1, 5, 30)[rep_len(1:5, m), ] + normal(2, m, 30))
  },
  run = function(inputs, loop) {
    d <- dist(scale(inputs$x))
    tree <- hclust(d, "ward.D2")
    d <- as.matrix(d)
    widths <- sapply(2:8, function(k) {
      cluster <- cutree(tree, k)
      size <- tabulate(cluster)
      sums <- t(rowsum(d, cluster))
      own <- cbind(seq_along(cluster), cluster)
      within <- sums[own] / pmax(size[cluster] - 1, 1)
      means <- sweep(sums, 2, size, "/")
      means[own] <- Inf
      nearest <- apply(means, 1, min)
      mean((nearest - within) / pmax(nearest, within))
    })
    list(widths, which.max(widths), median(d[upper.tri(d)]))
  }
)

# This chooses the length scale of a Gaussian process by marginal likelihood, and then predicts.
programs$gaussian_process <- list(
  steps = by_size(40, 6, 1, 1),
  make = function(n) {
    x <- 10 * uniform(1, side(n))
    list(x = x, y = sin(2 * x) + x / 5 + 0.3 * normal(2, side(n)), new = 10 * uniform(3, side(n)))
  },
  run = function(inputs, loop) {
    x <- inputs$x
    y <- inputs$y
    kernel <- function(a, b, width) exp(-outer(a, b, "-")^2 / (2 * width^2))
    fit <- function(width) {
      r <- chol(kernel(x, x, width) + diag(0.09, length(x)))
      alpha <- backsolve(r, forwardsolve(t(r), y))
      list(r = r, alpha = alpha, evidence = -sum(y * alpha) / 2 - sum(log(diag(r))))
    }
    widths <- c(0.5, 1, 2, 4)
    fits <- lapply(widths, fit)
    evidence <- sapply(fits, function(f) f$evidence)
    best <- which.max(evidence)
    cross <- kernel(x, inputs$new, widths[best])
    v <- backsolve(fits[[best]]$r, cross, transpose = TRUE)
    list(evidence, crossprod(cross, fits[[best]]$alpha), sqrt(1.09 - colSums(v^2)))
  }
)
