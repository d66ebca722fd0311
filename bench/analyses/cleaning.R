# This recodes missing values in a table, clips and fills each column, and flags the odd rows.
programs$impute_and_screen <- list(
  steps = by_size(30, 6, 1, 1),
  make = function(n) {
    x <- exp(0.5 * normal(1, n / 20, 20) + 0.3 * normal(2, n / 20))
    fault <- uniform(3, n / 20, 20)
    x[fault < 0.04] <- NA
    x[fault > 0.99] <- -999
    list(x = x)
  },
  run = function(inputs, loop) {
    x <- inputs$x
    x[which(x == -999)] <- NA
    missing <- colMeans(is.na(x))
    x <- x[rowSums(is.na(x)) <= 3, ]
    for (j in seq_len(ncol(x))) {
      v <- x[, j]
      limits <- quantile(v, c(0.01, 0.99), na.rm = TRUE)
      v <- pmin(pmax(v, limits[1]), limits[2])
      v[is.na(v)] <- median(v, na.rm = TRUE)
      x[, j] <- (v - median(v)) / mad(v)
    }
    distance <- mahalanobis(x, colMeans(x), cov(x))
    odd <- pchisq(distance, ncol(x), lower.tail = FALSE) < 0.001
    list(missing, sum(odd), cor(x[!odd, ]))
  }
)

# This cleans a household survey, weights it to equal age bands, and tabulates it by region.
programs$survey <- list(
  steps = by_size(20, 5, 1, 1),
  make = function(n) {
    m <- n / 4
    income <- round(exp(10 + 0.7 * normal(1, m)))
    income[uniform(2, m) < 0.08] <- NA
    list(
      income = income,
      age = as.integer(15 + 85 * uniform(3, m)^1.3),
      region = as.integer(1 + 40 * uniform(4, m)),
      weight = 0.5 + uniform(5, m)
    )
  },
  run = function(inputs, loop) {
    keep <- inputs$age >= 18 & !inputs$age %in% c(98, 99) & !inputs$region %in% c(13, 27)
    income <- inputs$income[keep]
    region <- factor(inputs$region[keep])
    band <- cut(inputs$age[keep], c(18, 30, 45, 65, Inf), right = FALSE)
    usual <- ave(income, region, FUN = function(v) median(v, na.rm = TRUE))
    income <- ifelse(is.na(income), usual, income)
    weight <- inputs$weight[keep]
    weight <- weight / ave(weight, band, FUN = sum)
    poor <- income < 0.6 * median(income)
    list(
      weighted.mean(income, weight),
      rowsum(weight * poor, region) / rowsum(weight, region),
      tapply(income, list(region, band), mean),
      prop.table(table(band, poor), 1)
    )
  }
)

# This checks a batch of risk scores for ranking, calibration and drift from an earlier batch.
programs$score_audit <- list(
  steps = by_size(30, 5, 1, 1),
  make = function(n) {
    m <- n / 4
    score <- round(plogis(normal(1, m) - 1), 4)
    list(score = score, earlier = plogis(normal(2, m) - 1.1), event = uniform(3, m) < score)
  },
  run = function(inputs, loop) {
    score <- inputs$score
    event <- inputs$event
    cases <- mean(event) * length(event)
    auc <- (mean(rank(score)[event]) - (cases + 1) / 2) / (length(event) - cases)
    breaks <- c(0, quantile(inputs$earlier, 1:9 / 10), 1)
    decile <- cut(score, breaks, labels = FALSE, include.lowest = TRUE)
    share <- tabulate(decile, 10) / length(score)
    stability <- sum((share - 0.1) * log(share / 0.1))
    gap <- max(abs(ecdf(score)(score) - ecdf(inputs$earlier)(score)))
    gains <- cumsum(event[order(score, decreasing = TRUE)]) / cases
    list(auc, stability, gap, tapply(event, decile, mean), gains[length(gains) * 1:4 / 5])
  }
)
