# Times mx.nd.map.blocks() in one process and on local daemons over TCP, on the CPU.
# Arguments, each as name=value: shards, rows (of each, with 50 columns), most (daemons).

library(mxnd)
source("bench/timing.R")

mx.ctx.default(mx.cpu())
mx.set.seed(1)
rows <- argument("rows", 5e4)
shards <- tempfile(as.character(seq_len(argument("shards", 64))), fileext = ".npy")
for (shard in shards) {
  mx.nd.save(mx.rnorm(c(rows, 50)), shard)
}
first <- mx.nd.load(shards[[1]])[[1]]
model <- mx.xgb.train(list(), first, rowSums(first[, 1:5]^2), nrounds = 100)
xgboost::xgb.model.parameters(model) <- list(nthread = 1)

# The first uses every core even in one process. The others keep to one core in each.
jobs <- list(
  covariance = function(x) crossprod(mx.nd.cast(x, dtype = "float64")),
  scores = function(x, model) sum(mx.xgb.predict(model, x)),
  `base R` = function(x) stats::runmed(as.vector(x[, 1:5]), 101)[[1000]]
)
run <- function(f) {
  over <- function(...) mx.nd.map.blocks(shards, f, ..., reduce = "+", .progress = FALSE)
  as.vector(if (length(formals(f)) > 1) over(model) else over())
}

counts <- c(0, 2^(0:log2(argument("most", parallel::detectCores()))))
want <- new.env()
seconds <- t(vapply(counts, FUN.VALUE = numeric(length(jobs)), function(count) {
  if (count > 0) {
    mirai::daemons(url = "tcp://127.0.0.1:0")
    on.exit(mirai::daemons(0))
    mirai::launch_local(count)
    # Starting R and loading packages are not timed.
    mirai::everywhere(lapply(c("mxnd", "xgboost"), loadNamespace), .min = count)[]
  }
  vapply(names(jobs), FUN.VALUE = 0, function(name) {
    seconds <- system.time(got <- run(jobs[[name]]))[["elapsed"]]
    if (count == 0) {
      want[[name]] <- got
    }
    stopifnot(identical(got, want[[name]]))
    seconds
  })
}))
print(mx.info())
cat("Seconds; every result is identical to that of no daemons.\n")
show_table(daemons = counts, digits(seconds))
