# Three losses, each as two programs. The step of one finds the loss, and that of the other also
# its gradient, by which it then descends. ../common.R describes a program's parts.
programs <- list()

add_loss <- function(name, steps, make, parameters, loss) {
  run <- function(inputs, loop) list(loop(c(inputs, total = 0))$total)
  value <- function(s) {
    s$total <- s$total + loss(s[parameters], s)
    s
  }
  descend <- function(s) {
    both <- mxnd::mx.value.and.grad(loss)(s[parameters], s)
    s[parameters] <- Map(function(p, g) p - 0.01 * g, s[parameters], both$grad)
    s$total <- s$total + both$value
    s
  }
  parts <- list(steps = steps, make = make, run = run)
  programs[[paste0(name, "_value")]] <<- c(parts, step = value)
  programs[[paste0(name, "_gradient")]] <<- c(parts, step = descend)
}

# Logistic regression on 20 features.
add_loss(
  "logistic",
  steps = by_size(3000, 1000, 100, 50),
  make = function(n) {
    x <- normal(1, n %/% 20, 20)
    list(x = x, y = as.double(x %*% sin(1:20) > 2 * normal(2, nrow(x))), b = cos(1:20) / 10)
  },
  parameters = "b",
  loss = function(p, s) -mean(dbinom(s$y, 1, plogis(s$x %*% p$b), log = TRUE))
)

# A mixture of five normals.
add_loss(
  "mixture",
  steps = by_size(1000, 150, 15, 10),
  make = function(n) {
    x <- normal(1, n %/% 5) + floor(5 * uniform(2, n %/% 5)) * 2
    list(x = x, mu = 1:5 * 1.5, log_sd = numeric(5), logit = numeric(5))
  },
  parameters = c("mu", "log_sd", "logit"),
  loss = function(p, s) {
    weight <- exp(p$logit) / sum(exp(p$logit))
    parts <- sapply(1:5, function(k) weight[k] * dnorm(s$x, p$mu[k], exp(p$log_sd[k])))
    -mean(log(rowSums(parts)))
  }
)

# A network with 16 hidden units and 4 classes.
add_loss(
  "network",
  steps = by_size(1000, 150, 15, 10),
  make = function(n) {
    x <- normal(1, n %/% 20, 20)
    y <- outer(max.col(x[, 1:4], "first"), 1:4, "==") + 0
    list(x = x, y = y, w1 = normal(2, 20, 16) / 5, w2 = normal(3, 16, 4) / 4, bias = numeric(16))
  },
  parameters = c("w1", "w2", "bias"),
  loss = function(p, s) {
    score <- tanh(sweep(s$x %*% p$w1, 2, p$bias, "+")) %*% p$w2
    mean(log(rowSums(exp(score))) - rowSums(s$y * score))
  }
)
