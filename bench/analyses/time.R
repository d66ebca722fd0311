# This estimates survival curves for two arms, and compares them by the log-rank test.
programs$kaplan_meier <- list(
  steps = by_size(30, 6, 1, 1),
  make = function(n) {
    arm <- 1L + (uniform(1, n) < 0.5)
    death <- ceiling(-c(400, 440)[arm] * log(uniform(2, n)))
    censor <- ceiling(1500 * uniform(3, n))
    list(days = pmin(death, censor), died = death <= censor, arm = arm)
  },
  run = function(inputs, loop) {
    times <- sort(unique(inputs$days))
    at <- match(inputs$days, times)
    life.table <- function(rows) {
      leaving <- tabulate(at[rows], length(times))
      deaths <- tabulate(at[rows & inputs$died], length(times))
      list(risk = rev(cumsum(rev(leaving))), deaths = deaths)
    }
    arms <- lapply(1:2, function(k) life.table(inputs$arm == k))
    curves <- sapply(arms, function(a) cumprod(1 - a$deaths / pmax(a$risk, 1)))
    risk <- arms[[1]]$risk + arms[[2]]$risk
    deaths <- arms[[1]]$deaths + arms[[2]]$deaths
    share <- arms[[1]]$risk / risk
    variance <- sum(deaths * share * (1 - share) * (risk - deaths) / pmax(risk - 1, 1))
    statistic <- sum(arms[[1]]$deaths - deaths * share)^2 / variance
    list(
      curves[findInterval(365 * 1:3, times), ],
      times[apply(curves <= 0.5, 2, which.max)],
      tapply(inputs$days, inputs$arm, median),
      pchisq(statistic, 1, lower.tail = FALSE, log.p = TRUE)
    )
  }
)

# This fits Cox's proportional hazards by Newton's method. No two times are equal.
programs$cox <- list(
  steps = by_size(30, 5, 1, 1),
  make = function(n) {
    x <- normal(1, n / 8, 8)
    death <- -log(uniform(2, n / 8)) / exp(drop(x %*% sin(1:8)) / 4)
    censor <- 3 * uniform(3, n / 8)
    list(x = x, time = pmin(death, censor), died = death <= censor)
  },
  run = function(inputs, loop) {
    latest <- order(inputs$time, decreasing = TRUE)
    x <- inputs$x[latest, ]
    died <- inputs$died[latest]
    beta <- rep(0, ncol(x))
    for (iteration in 1:5) {
      risk <- exp(drop(x %*% beta))
      total <- cumsum(risk)
      average <- (apply(risk * x, 2, cumsum) / total)[died, ]
      hazard <- rev(cumsum(rev(died / total)))
      information <- crossprod(x, risk * hazard * x) - crossprod(average)
      beta <- beta + solve(information, colSums(x[died, ] - average))
    }
    list(beta, sqrt(diag(solve(information))), sum(log(risk / total)[died]))
  }
)

# This fits a Weibull model to censored lifetimes, and leaves the gradient to optim().
programs$weibull_optim <- list(
  steps = by_size(20, 4, 1, 1),
  make = function(n) {
    load <- normal(1, n / 50)
    life <- qweibull(uniform(2, n / 50), 1.5, exp(1 - 0.4 * load))
    censor <- 8 * uniform(3, n / 50)
    list(load = load, time = pmin(life, censor), failed = life <= censor)
  },
  run = function(inputs, loop) {
    time <- inputs$time
    loss <- function(par) {
      shape <- exp(par[1])
      scale <- exp(par[2] + par[3] * inputs$load)
      density <- dweibull(time, shape, scale, log = TRUE)
      survival <- pweibull(time, shape, scale, lower.tail = FALSE, log.p = TRUE)
      -mean(ifelse(inputs$failed, density, survival))
    }
    start <- c(0, log(mean(time)), 0)
    fit <- optim(start, loss, method = "BFGS", control = list(reltol = 1e-12))
    list(fit$value, round(fit$par, 2))
  }
)

# This removes a trend from a series, smooths its periodogram, and finds its autocorrelations.
programs$periodogram <- list(
  steps = by_size(60, 8, 1, 1),
  make = function(n) list(x = 3 * (1:n) / n + sin(2 * pi * (1:n) / 50) + normal(1, n)),
  run = function(inputs, loop) {
    n <- length(inputs$x)
    time <- seq_len(n) / n
    x <- inputs$x - mean(inputs$x) - cov(time, inputs$x) / var(time) * (time - mean(time))
    taper <- (1 - cos(2 * pi * time)) / 2
    power <- Mod(fft(x * taper))[2:(n / 2 + 1)]^2 / sum(taper^2)
    smooth <- stats::filter(power, c(1:5, 4:1) / 25, circular = TRUE)
    covariance <- Re(fft(Mod(fft(x))^2, inverse = TRUE))
    list(n / which.max(smooth), median(smooth), covariance[2:51] / covariance[1])
  }
)

# This fits an autoregression to returns, tests its residuals, and tracks their volatility.
programs$autoregression <- list(
  steps = by_size(30, 5, 1, 1),
  make = function(n) {
    shocks <- normal(1, n / 4) * (1.5 + sin(seq_len(n / 4) / 200)) / 1000
    returns <- as.numeric(stats::filter(shocks, c(0.4, -0.2), "recursive"))
    list(price = 100 * exp(cumsum(returns)))
  },
  run = function(inputs, loop) {
    lagged <- embed(diff(log(inputs$price)), 9)
    design <- qr(cbind(1, lagged[, -1]))
    e <- qr.resid(design, lagged[, 1])
    n <- length(e)
    rho <- sapply(1:10, function(k) cor(e[-(1:k)], e[1:(n - k)]))
    ljung.box <- n * (n + 2) * sum(rho^2 / (n - 1:10))
    volatility <- sqrt(stats::filter(0.06 * e^2, 0.94, "recursive", init = var(e)))
    breaches <- mean(e[-1] < qnorm(0.01) * volatility[-n])
    list(qr.coef(design, lagged[, 1]), ljung.box, breaches, quantile(volatility, c(0.1, 0.9)))
  }
)
