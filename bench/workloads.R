# Times mxnd, and base R if asked. compare.R runs this, with its own arguments.
# Prints one line for each: library, workload, milliseconds.

library(mxnd)
source("bench/timing.R")

ctx <- if (argument("device", "") == "gpu") mx.gpu() else mx.cpu()
side <- argument("side", 0)
dtype <- argument("dtype", "")
random <- function(...) mx.runif(c(...), ctx = ctx, dtype = dtype)

# The dims of each input, ours, and base R's if that differs.
square <- c(side, side)
rows <- argument("rows", side)
oblong <- c(rows, side^2 %/% rows)
tall <- c(side^2 %/% 50, 50)
workload <- function(inputs, ours, base = NULL) {
  code <- Filter(Negate(is.null), list(substitute(ours), substitute(base)))
  list(inputs = inputs, mxnd = code[[1]], base = code[[length(code)]])
}
workloads <- list(
  add = workload(list(a = square, b = square), a + b),
  chain = workload(list(a = square, b = square, c = square), tanh(a * b + c) * 0.5 + a / (b + 2)),
  sse = workload(list(a = square, b = square), sum((a - b)^2)),
  `column sums` = workload(list(m = oblong), mx.nd.sum(m, along = 1), colSums(m)),
  `row sums` = workload(list(m = oblong), mx.nd.sum(m, along = 2), rowSums(m)),
  softmax = workload(list(m = oblong), mx.nd.softmax(m, along = 1), {
    powers <- exp(m - rep(apply(m, 2, max), each = nrow(m)))
    powers / rep(colSums(powers), each = nrow(m))
  }),
  transpose = workload(list(m = oblong), mx.nd.contiguous(t(m)), t(m)),
  `row-major` = workload(list(m = tall), mx.nd.contiguous(m, "row"), t(m)),
  permute = workload(
    list(images = c(224, 224, 3, max(side^2 %/% 150528, 1))),
    mx.nd.contiguous(aperm(images, c(3, 1, 2, 4))),
    aperm(images, c(3, 1, 2, 4))
  ),
  pack = workload(list(), pack(batches), do.call(cbind, batches)),
  `row counts` = workload(list(m = tall), mx.nd.row.counts(m, 0), rowSums(m != 0, na.rm = TRUE)),
  order = workload(list(x = side^2 %/% 16), mx.nd.order(x), order(x)),
  product = workload(list(a = square %/% 4, b = square %/% 4), a %*% b),
  tiny = workload(list(x = 8), x + x)
)
if (ctx$device == "gpu") {
  workloads$pack <- NULL
  workloads$`product without cuBLAS` <- workloads$product
}

pack <- function(batches) {
  packer <- mx.nd.arraypacker()
  for (batch in batches) {
    packer$push(batch)
  }
  packer$get.nd()
}

mx.set.seed(1)
for (name in grep(argument("only", ""), names(workloads), value = TRUE)) {
  options(mxnd.cublas = !grepl("without", name))
  inputs <- lapply(workloads[[name]]$inputs, random)
  inputs$batches <- if (name == "pack") replicate(500, random(100, 128), simplify = FALSE)
  for (library in c("mxnd", if (argument("base", FALSE)) "base")) {
    if (library == "base") {
      inputs <- rapply(inputs, function(x) as.array(x) + 0, how = "list")
    }
    work <- compiler::cmpfun(as.function(unname(workloads[[name]][library]), list2env(inputs)))
    ms <- milliseconds(work, argument("seconds", 0), warm_rounds = if (library == "mxnd") 12 else 1)
    cat(library, ",", name, ",", ms, "\n", sep = "")
  }
}
