# MXND_SEED picks other pairs of bad arguments.
local_hostile <- function(env = parent.frame()) {
  withr::local_dir(withr::local_tempdir(.local_envir = env), .local_envir = env)
  withr::local_seed(as.integer(Sys.getenv("MXND_SEED", "1")), .local_envir = env)
  withr::defer(assign("stream", NULL, the), env)
  # Limit R's memory. Base R grows a vector to any length that is asked for, and some systems grant
  # memory that they do not have.
  most <- mem.maxVSize()
  withr::defer(mem.maxVSize(most), env)
  mem.maxVSize(gc()["Vcells", 4] + 2000)
}

test_that("every export has an example, and meets bad input with a result or an mxnd_error", {
  skip_on_cran()
  skip_if_not_installed("xgboost")
  local_hostile()
  exports <- sort(grep("^(mx\\.|as\\.mx|is\\.mx|ctx$)", getNamespaceExports("mxnd"), value = TRUE))
  functions <- mget(exports, asNamespace("mxnd"))
  good <- example_calls(exports)
  # A second name for a function shares its example.
  twin <- vapply(functions, function(f) Position(\(g) identical(f, g), functions[names(good)]), 0L)
  expect_identical(exports[is.na(twin)], character())
  problems <- Map(misbehaviours, exports, functions, good[twin])
  expect_identical(as.character(unlist(problems)), character())
})

test_that("no method meets bad input with a panic, or with a plain error that base R has not", {
  local_hostile()
  m <- matrix(c(3, 1, NA, 4, 1, 5), 2)
  calls <- alist(
    x[a], x[a, b], x[[a]], x[[a, b]], `[<-`(x, a, value = b), `[<-`(x, a, 1, value = b),
    `[[<-`(x, a, value = b), `dim<-`(x, a), `dimnames<-`(x, a), `names<-`(x, a),
    x + a, a %/% x, x & a, x %*% a, crossprod(x, a), round(x, a), log(x, a), sum(x, a, na.rm = b),
    mean(x, a, b), aperm(x, a, b), cbind(x, a), rbind(a, x), rep(x, a, each = b),
    diff(x, a, b), head(x, a), sort(x, a, b), scale(x, a, b), median(x, a), colSums(x, a, b),
    # R evaluates a call once more on its way to any method of c().
    c(x, if (!is.language(a)) a),
    rowMeans(x, a, b), apply(x, a, sum, na.rm = b), sweep(x, a, b), outer(x, a), sd(x, a),
    ifelse(x > 2, a, b), which(x > 2, a, b), max.col(x, a), var(x, a, b), rank(x, a, b)
  )
  problems <- lapply(calls, function(call) {
    on <- function(x) function(a, b) eval(call)
    fails_in_base <- function(args) {
      result <- try(suppressWarnings(do.call(on(m), lapply(args, plain), TRUE)), silent = TRUE)
      # Before 4.3, R calls neither method of an operator if both sides have one.
      inherits(result, "try-error") || (getRversion() < "4.3" && is.object(args$a))
    }
    misbehaviours(deparse(call), on(mx.nd.array(m)), list(a = 1, b = 1), fails_in_base)
  })
  expect_identical(as.character(unlist(problems)), character())
})

test_that("an input past a limit is refused at once, and within 2 GB", {
  skip_on_os(c("windows", "mac", "solaris"))
  skip_if(nzchar(Sys.getenv("MXND_SANITIZER")), "a sanitizer needs more address space")
  folder <- withr::local_tempdir()
  word <- function(x, size = 4) writeBin(as.integer(x), raw(), size, endian = "little")
  npy <- function(shape) {
    text <- charToRaw(sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': (%s)}", shape))
    c(as.raw(0x93), charToRaw("NUMPY"), as.raw(1:0), word(length(text), 2), text)
  }
  params <- function(...) word(c(0x112, 0, 0, 0, 1, 0, -107742519, 0, ...))
  files <- list(
    rank.npy = npy(strrep("1,", 33)),
    size.npy = npy("100000,100000"),
    header.npy = c(as.raw(0x93), charToRaw("NUMPY"), as.raw(2:1), word(2^31 - 1)),
    header.safetensors = word(c(1e8 + 1, 0, 0, 0)),
    rank.params = params(2^31 - 1),
    size.params = params(2, 1e5, 0, 1e5, 0, 1, 0, 0)
  )
  Map(writeBin, files, file.path(folder, names(files)))
  # A zip archive whose member claims 4 GB, far more than deflate could make of its bytes.
  zip <- file.path(folder, "inflated.npz")
  member <- memCompress(npy("1000,1000000"), "gzip")
  member <- member[3:(length(member) - 4)]
  sizes <- c(word(c(20, 0, 8, 0, 33), 2), word(c(0, length(member), -2)), word(c(5, 0), 2))
  local <- c(charToRaw("PK\3\4"), sizes, charToRaw("a.npy"), member)
  central <- c(charToRaw("PK\1\2"), word(20, 2), sizes, raw(14), charToRaw("a.npy"))
  end <- c(word(c(0, 0, 1, 1), 2), word(c(length(central), length(local))), raw(2))
  writeBin(c(local, central, charToRaw("PK\5\6"), end), zip)

  code <- bquote({
    refusal <- function(expr) tryCatch(expr, mxnd_error = conditionMessage)
    setwd(.(folder))
    c(
      vapply(dir(), function(file) refusal(mx.nd.load(file)), ""),
      shape = refusal(mx.nd.zeros(rep(1, 33))),
      json = refusal(mx.nd.from.interface(strrep(" ", 2^26 + 1))),
      memory = refusal(mx.nd.zeros(2^30, mx.cpu()))
    )
  })
  got <- in_new_process(code, c(OPENBLAS_NUM_THREADS = "1"), limit_kb = 2e6)
  wanted <- c(
    header.npy = "limit is 65536",
    header.safetensors = "limit is 100000000",
    inflated.npz = "ends early, after [0-9]+ of 4000000",
    json = "limit is 67108864",
    memory = "Cannot allocate 4.3 GB",
    rank.npy = "limit is 32",
    rank.params = "limit is 32",
    shape = "at most 32",
    size.npy = "ends early",
    size.params = "ends early"
  )
  for (name in names(wanted)) {
    expect_match(got[[name]], wanted[[name]])
  }
})
