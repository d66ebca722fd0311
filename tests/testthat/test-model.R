checkpoints <- function() {
  testthat::skip_if_not_installed("jsonlite")
  jsonlite::read_json(testthat::test_path("fixtures", "checkpoints", "manifest.json"))$checkpoints
}

load_fixture <- function(name) {
  mx.model.load(testthat::test_path("fixtures", "checkpoints", name), 1)
}

# The prefix of a copy of a checkpoint, with `graph` of its JSON and `arrays` of its arrays.
altered <- function(name, graph = identity, arrays = identity, env = parent.frame()) {
  old <- testthat::test_path("fixtures", "checkpoints", name)
  new <- file.path(withr::local_tempdir(.local_envir = env), name)
  json <- paste(readLines(paste0(old, "-symbol.json"), warn = FALSE), collapse = "")
  writeLines(graph(gsub("\\s+", " ", json)), paste0(new, "-symbol.json"), useBytes = TRUE)
  mx.nd.save(arrays(mx.nd.load(paste0(old, "-0001.params"))), paste0(new, "-0001.params"))
  new
}

# A model of these nodes, each a list of its op, its name, its inputs from 1 and its parameters.
model_of <- function(nodes, arrays = list()) {
  testthat::skip_if_not_installed("jsonlite")
  prefix <- file.path(withr::local_tempdir(), "made")
  node <- function(own) {
    links <- lapply(own[[3]] - 1, c, 0, 0)
    c(
      list(op = own[[1]], name = own[[2]], inputs = links),
      if (length(own) > 3) list(attrs = own[-(1:3)])
    )
  }
  graph <- list(nodes = lapply(nodes, node), heads = list(c(length(nodes) - 1, 0, 0)))
  jsonlite::write_json(graph, paste0(prefix, "-symbol.json"), auto_unbox = TRUE)
  names(arrays) <- sprintf("arg:%s", names(arrays))
  mx.nd.save(lapply(arrays, mx.nd.array), paste0(prefix, "-0001.params"))
  mx.model.load(prefix, 1)
}

variable <- function(name) list("null", name, numeric())

test_that("each recorded checkpoint lists and predicts what MXNet does", {
  for (case in checkpoints()) {
    model <- load_fixture(case$name)
    internals <- model$symbol$get.internals()
    expect_identical(model$symbol$arguments, unlist(case$arguments))
    expect_identical(model$symbol$auxiliary.states, as.character(case$auxiliary_states))
    expect_identical(model$symbol$outputs, case$output$name)
    expect_identical(internals$outputs, unlist(case$internals))
    inner <- model
    inner$symbol <- internals$get.output(match(case$internal$name, internals$outputs))
    expect_recorded <- function(model, want, ...) {
      got <- predict(model, recorded_values(case$input), ..., array.layout = "colmajor")
      expect_identical(attributes(got), list(dim = unlist(want$dim)))
      expect_true(is_close(got, recorded_values(want), case$tol), info = case$name)
    }
    for (ctx in test_contexts()) {
      for (size in c(128, 2, 1)) {
        expect_recorded(model, case$output, ctx, size)
      }
      expect_recorded(inner, case$internal, ctx, allow.extra.params = TRUE)
    }
    expect_error(predict(inner, 1), "allow.extra.params", class = "mxnd_error_argument")
  }
})

test_that("a model comes back from a checkpoint and from saveRDS()", {
  prefix <- file.path(withr::local_tempdir(), "copy")
  for (case in checkpoints()) {
    model <- load_fixture(case$name)
    run <- function(model) predict(model, recorded_values(case$input), array.layout = "colmajor")
    want <- run(model)
    mx.model.save(model, prefix, 12)
    again <- mx.model.load(prefix, 12)
    expect_identical(again$symbol$as.json(), model$symbol$as.json())
    expect_identical(run(again), want)
    expect_identical(run(unserialize(serialize(model, NULL))), want)
  }
})

test_that("MXNet predicts the same from a checkpoint that we saved", {
  python <- Sys.getenv("MXND_MXNET_PYTHON")
  skip_if(!nzchar(python), "no MXNet")
  script <- c(
    "import sys, mxnet as mx",
    "for prefix in sys.argv[1:]:",
    "    symbol, weights, statistics = mx.model.load_checkpoint(prefix, 3)",
    "    data = mx.nd.load(prefix + '.data')[0]",
    "    run = symbol.simple_bind(mx.cpu(), data=data.shape, grad_req='null')",
    "    run.copy_params_from(weights, statistics)",
    "    mx.nd.save(prefix + '.result', run.forward(data=data))"
  )
  folder <- withr::local_tempdir()
  writeLines(script, file.path(folder, "run.py"))
  prefixes <- file.path(folder, vapply(checkpoints(), `[[`, "", "name"))
  ours <- Map(checkpoints(), prefixes, f = function(case, prefix) {
    model <- load_fixture(case$name)
    model$arg.params <- lapply(model$arg.params, function(own) as.array(own) * 0.9)
    mx.model.save(model, prefix, 3)
    data <- mx.nd.array(recorded_values(case$input))
    mx.nd.save(data, paste0(prefix, ".data"))
    predict(model, data, array.layout = "colmajor")
  })
  expect_identical(
    system2(python, shQuote(c(file.path(folder, "run.py"), prefixes)), stderr = FALSE),
    0L
  )
  theirs <- lapply(paste0(prefixes, ".result"), function(file) as.array(mx.nd.load(file)[[1]]))
  expect_equal(ours, theirs, tolerance = 1e-5)
})

test_that("a matrix's layout is found from the weights, unless both would fit", {
  model <- load_fixture("regression")
  x <- matrix(sin(1:260), 13)
  want <- predict(model, x)
  expect_identical(dim(want), c(1L, 20L))
  for (rows in list(t(x), as.data.frame(t(x)), mx.nd.array(t(x)))) {
    expect_equal(predict(model, rows, array.batch.size = 7), want, tolerance = 1e-6)
  }
  expect_error(predict(model, x[, 1:13]), "array.layout", class = "mxnd_error_argument")
  expect_error(predict(model, x[-1, ]), 'regression-symbol.json.*"fc1"', class = "mxnd_error_shape")
})

test_that("predict() compiles once, and again when a weight changes", {
  model <- load_fixture("regression")
  x <- matrix(sin(1:1300), 13)
  run <- function() predict(model, x, array.batch.size = 10, array.layout = "colmajor")
  plan <- function() cache_for(model$symbol)$recent[[1]]
  before <- run()
  first <- plan()
  expect_identical(run(), before)
  expect_identical(plan(), first)
  last <- length(model$arg.params)
  mx.nd.negative(model$arg.params[[last]], out = model$arg.params[[last]])
  expect_false(identical(run(), before))
  model$arg.params[[last]] <- -model$arg.params[[last]]
  expect_identical(run(), before)
})

test_that("a fault in a checkpoint is found when it is loaded, and its file and node are named", {
  swap <- function(from, to) function(json) sub(from, to, json, fixed = TRUE)
  expect_fault <- function(pattern, ...) {
    expect_error(
      mx.model.load(altered("lenet", ...), 1),
      paste0("lenet-", pattern),
      class = "mxnd_error"
    )
  }
  expect_fault('symbol.json.*"pooling0" [(]"Custom"[)]', swap('"Pooling"', '"Custom"'))
  expect_fault('symbol.json.*"activation0".*"colour"', swap('"act_type"', '"colour"'))
  expect_fault("symbol.json.*Node .*cycle", swap("[[3, 0, 0]]", "[[5, 0, 0]]"))
  expect_fault('symbol.json.*"activation0".*links', swap("[[3, 0, 0]]", "[[99, 0, 0]]"))
  expect_fault('symbol.json.*"convolution0".*no output 1', swap("[[3, 0, 0]]", "[[3, 1, 0]]"))
  expect_fault("symbol.json.*cut off", function(json) substr(json, 1, 900))
  expect_fault("symbol.json.*recursion limit", function(json) strrep("[", 1e5))
  expect_fault("symbol.json.*250000 nodes", function(json) {
    paste0('{"nodes": [', strrep("0,", 3e5), "0]}")
  })
  without <- function(all) all[names(all) != "arg:convolution1_bias"]
  expect_fault('0001.params.*"convolution1".*"convolution1_bias" is missing', arrays = without)
  turned <- function(all) replace(all, "arg:fullyconnected1_weight", list(mx.nd.zeros(c(10, 3))))
  expect_fault('0001.params.*"fullyconnected1".*[(]any, 10[)]', arrays = turned)
  expect_error(mx.model.load(altered("lstm", arrays = function(all) all[-2]), 1), "is missing")
  expect_error(mx.model.load(altered("lenet"), 2), "lenet-0002.params", class = "mxnd_error_file")
})

test_that("a graph's text stays text, and reads the same from any editor", {
  name <- "stop('\u00e9 %s')\\\\\\n"
  edit <- function(json) {
    paste0(
      "\ufeff",
      gsub("(5, 5)", "(5L, 5L)", sub("pooling0", name, json, fixed = TRUE), fixed = TRUE),
      "\r"
    )
  }
  model <- mx.model.load(altered("lenet", edit), 1)
  expect_true("stop('\u00e9 %s')\\\n_output" %in% model$symbol$get.internals()$outputs)
  x <- array(1, c(24, 20, 1, 1))
  expect_identical(predict(model, x), predict(load_fixture("lenet"), x))
})

test_that("operators with no public name, and variables with no array, have their meaning", {
  x <- matrix(1:6, 2)
  scalars <- list(
    `_plus_scalar` = x + 3,
    `_RMinusScalar` = 3 - x,
    `_rdiv_scalar` = 3 / x,
    `_PowerScalar` = x^3,
    `_rpower_scalar` = 3^x,
    `_maximum_scalar` = pmax(x, 3),
    `_greater_equal_scalar` = (x >= 3) + 0
  )
  run <- function(model, ...) predict(model, x, ..., array.layout = "colmajor")
  for (op in names(scalars)) {
    model <- model_of(list(variable("data"), list(op, "y", 1, scalar = "3")))
    expect_equal(run(model), scalars[[op]], tolerance = 1e-6)
  }
  unrolled <- list(
    variable("input"),
    variable("init_h"),
    variable("h2h_weight"),
    variable("h2h_bias"),
    variable("init_c"),
    list("FullyConnected", "h2h", 2:4, num_hidden = "2"),
    list("_Mul", "kept", c(6, 5)),
    list("ElementWiseSum", "y", c(1, 6, 7), num_args = "3")
  )
  expect_equal(run(model_of(unrolled, list(h2h_weight = matrix(1, 5, 2), h2h_bias = 1:2))), x + 1:2)
  fixed <- model_of(list(variable("data"), list("Reshape", "y", 1, shape = "(2, 1, 2)")))
  expect_equal(run(fixed, array.batch.size = 2), array(x, c(2, 1, 3)))
  noisy <- model_of(list(variable("data"), list("Dropout", "y", 1, mode = "always")))
  expect_error(run(noisy), "random", class = "mxnd_error_format")
})

test_that("a long chain of nodes is read and run without recursion", {
  chain <- c(
    list(variable("data")),
    lapply(1:5000, function(k) list("_plus_scalar", "y", k, scalar = "1"))
  )
  expect_identical(predict(model_of(chain), array(0, c(1, 1, 1))), array(5000, c(1, 1, 1)))
})

test_that("printing a model lists its layers, shapes and parameters", {
  lines <- capture.output(mx.model.load(
    file.path(system.file("extdata", package = "mxnd"), "iris"),
    1
  ))
  expect_match(lines[[1]], "4 layers.*51 parameters")
  expect_match(lines[[3]], "^fc1 +FullyConnected +30 +4x6, 6$")
})

test_that("a model that an earlier release saved still predicts", {
  chances <- predict(readRDS(test_path("fixtures", "model-v1.rds")), iris[1:4])
  expect_gt(mean(max.col(t(chances)) == as.integer(iris$Species)), 0.95)
})
