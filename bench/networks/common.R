# What the scripts in this folder and test-networks.R share.

models <- c(
  resnet18 = "timm/resnet18.a1_in1k",
  minilm = "sentence-transformers/all-MiniLM-L6-v2",
  distilgpt2 = "distilbert/distilgpt2"
)

# The function that the demo `name` defines under that name.
demo_network <- function(name) {
  code <- as.list(parse(system.file("demo", paste0(name, ".R"), package = "mxnd")))
  defines_it <- function(line) identical(as.list(line)[1:2], list(quote(`<-`), as.name(name)))
  eval(Find(defines_it, code)[[3]], globalenv())
}

# The arrays in a file from Python, with their dims reversed as the layers take them.
load_reversed <- function(file, ctx) {
  lapply(mxnd::mx.nd.load(file), function(x) mxnd::mx.nd.copyto(mxnd::mx.nd.transpose(x), ctx))
}

# The largest error, as a share of the value where that is over 1.
largest_error <- function(got, want) {
  max(abs(as.vector(got) - as.vector(want)) / pmax(1, abs(as.vector(want))))
}

# The median of at least three calls that fill `seconds`, after two to warm up.
median_ms <- function(call, seconds) {
  times <- numeric()
  while (length(times) < 5 || sum(times[-(1:2)]) < seconds) {
    start <- Sys.time()
    call()
    times <- c(times, as.double(Sys.time() - start, units = "secs"))
  }
  1000 * stats::median(times[-(1:2)])
}
