# Checks and times work on data that is larger than the memory allowed for it. It needs Linux.
# Arguments, each as name=value: gigabytes (of float32), cap (of the GPU, in gigabytes).

library(mxnd)
source("bench/timing.R")

gigabytes <- argument("gigabytes", 4)
columns <- 1000
rows <- round(gigabytes * 1e9 / 4 / columns)

# The seconds that `work` takes, and the most private memory that another process sees ours hold.
watched <- function(work) {
  log <- tempfile()
  file.create(log)
  poll <- "while [ -e %s ]; do grep RssAnon /proc/%d/status >> %s; sleep 0.01; done"
  running <- tempfile()
  file.create(running)
  system(sprintf(poll, shQuote(running), Sys.getpid(), shQuote(log)), wait = FALSE)
  on.exit(unlink(running))
  seconds <- system.time(work)[["elapsed"]]
  c(seconds = seconds, `private MB` = max(utils::read.table(log)[[2]]) * 1024 / 1e6)
}

# The matrix is `a[i] + b[j]`, whose sums are known without it.
a <- as.double(seq_len(rows) %% 1001 - 500)
b <- as.double(seq_len(columns))
squares <- columns * sum((a - mean(a))^2)
near <- function(x, y) stopifnot(all.equal(as.vector(x), y, tolerance = 1e-6))

for (format in c("params", "safetensors")) {
  file <- tempfile(fileext = paste0(".", format))
  side <- function(values, dims) mx.nd.array(array(values, dims), mx.cpu())
  steps <- rbind(
    `save a pending sum` = watched(mx.nd.save(side(a, c(rows, 1)) + side(b, c(1, columns)), file)),
    map = watched(x <- mx.nd.load(file, mmap = TRUE)[[1]]),
    `column means` = watched(near(means <- colMeans(x), mean(a) + b)),
    `sum of squares` = watched(near(sum(sweep(x, 2, means)^2), squares)),
    `a corner of pending work` = watched(near((x * 2)[rows, 1:5], 2 * (a[[rows]] + 1:5)))
  )
  show_table(step = paste0(format, ": ", rownames(steps)), digits(steps))
  unlink(file)
}

if (mx.gpu.count() > 0) {
  cap <- argument("cap", 1) * 1e9
  held <- function() with(mx.memory()$devices, sum((live + pooled)[device != "cpu(0)"]))
  # Twenty arrays that each fit, or one that does not; the most that the GPU held is attached.
  job <- function(ctx, count) {
    mx.set.seed(1)
    arrays <- replicate(count, mx.runif(c(rows / count, columns), ctx = ctx), simplify = FALSE)
    most <- held()
    for (round in 1:2) {
      for (k in seq_len(count)) {
        arrays[[k]] <- mx.nd.wait(sqrt(arrays[[k]] * 2 + k))
        most <- max(most, held())
      }
    }
    structure(vapply(arrays, function(x) as.vector(colMeans(x)), b), most = most)
  }
  options(mxnd.gpu.memory = cap)
  cells <- t(vapply(c(20, 1), FUN.VALUE = numeric(4), function(count) {
    cpu <- system.time(want <- job(mx.cpu(), count))[["elapsed"]]
    auto <- system.time(got <- job(mx.auto(), count))[["elapsed"]]
    stopifnot(attr(got, "most") <= cap)
    near(got, as.vector(want))
    error <- max(abs(got - want))
    c(`CPU, s` = cpu, `auto, s` = auto, `GPU MB` = attr(got, "most") / 1e6, error = error)
  }))
  show_table(arrays = c(20, 1), digits(cells))
}
