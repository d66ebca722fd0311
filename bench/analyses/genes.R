# This tests each well-expressed gene for a difference between two groups of twenty samples.
programs$differential_expression <- list(
  steps = by_size(40, 6, 1, 1),
  make = function(n) {
    genes <- n / 40
    group <- rep(1:2, 20)
    change <- outer((uniform(1, genes) < 0.1) * normal(2, genes), group == 2)
    level <- 3 + 2 * normal(3, genes) + change + 0.4 * normal(4, genes, 40)
    list(counts = floor(exp(level)), group = group)
  },
  run = function(inputs, loop) {
    counts <- inputs$counts[rowSums(inputs$counts >= 5) >= 20, ]
    logcpm <- log2(t(t(counts + 0.5) / colSums(counts)) * 1e6)
    logcpm <- sweep(logcpm, 2, apply(logcpm - rowMeans(logcpm), 2, median))
    a <- logcpm[, inputs$group == 1]
    b <- logcpm[, inputs$group == 2]
    va <- apply(a, 1, var) / ncol(a)
    vb <- apply(b, 1, var) / ncol(b)
    change <- rowMeans(b) - rowMeans(a)
    df <- (va + vb)^2 / (va^2 / (ncol(a) - 1) + vb^2 / (ncol(b) - 1))
    p <- 2 * pt(-abs(change) / sqrt(va + vb), df)
    top <- head(order(p), 20)
    list(sum(p.adjust(p, "BH") < 0.05), change[top], -log10(p[top]))
  }
)

# This gives all arrays the same quantiles, and then ranks the genes by coefficient of variation.
programs$quantile_normalisation <- list(
  steps = by_size(15, 3, 1, 1),
  make = function(n) {
    level <- 7 + normal(1, n / 100) + 0.3 * normal(2, n / 100, 100)
    list(intensity = round(sweep(exp(level), 2, 0.5 + uniform(3, 100), "*")))
  },
  run = function(inputs, loop) {
    x <- log2(inputs$intensity + 1)
    reference <- rowMeans(apply(x, 2, sort))
    ranks <- apply(x, 2, rank, ties.method = "min")
    normalised <- matrix(reference[ranks], nrow(x))
    variation <- apply(normalised, 1, function(gene) sd(gene) / mean(gene))
    relative <- normalised - rowMeans(normalised)
    list(sort(variation, decreasing = TRUE)[1:20], apply(relative, 2, IQR))
  }
)

# This builds a weighted network of correlated genes, and finds its hubs and its spectrum.
programs$coexpression <- list(
  steps = by_size(30, 6, 1, 1),
  make = function(n) {
    genes <- side(n)
    list(x = normal(1, 200, 6)[, rep_len(1:6, genes)] + 0.8 * normal(2, 200, genes))
  },
  run = function(inputs, loop) {
    r <- cor(inputs$x)
    adjacency <- abs(r)^6
    diag(adjacency) <- 0
    degree <- rowSums(adjacency)
    overlap <- (adjacency %*% adjacency + adjacency) / (outer(degree, degree, pmin) + 1 - adjacency)
    diag(overlap) <- 1
    spectrum <- eigen(overlap, symmetric = TRUE, only.values = TRUE)$values
    pairs <- r[upper.tri(r)]
    counts <- hist(pairs, breaks = seq(-1, 1, 0.05), plot = FALSE)$counts
    list(order(-degree)[1:10], spectrum[1:10], counts, quantile(abs(pairs), 0.95))
  }
)
