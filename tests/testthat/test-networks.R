test_that("the pretrained networks of the demos agree with PyTorch", {
  weights <- Sys.getenv("MXND_WEIGHTS")
  python <- Sys.getenv("RETICULATE_PYTHON")
  twins <- test_path("..", "..", "bench", "networks")
  skip_if(!nzchar(weights) || !nzchar(python) || !dir.exists(twins), "no weights or no PyTorch")
  source(file.path(twins, "common.R"), local = TRUE)
  source(system.file("hub.R", package = "mxnd"), local = TRUE)
  files <- vapply(models, hub_file, "")
  folder <- withr::local_tempdir()
  args <- c("-B", file.path(twins, "networks.py"), folder, "cpu", weights, 0, 2)
  expect_identical(system2(python, shQuote(args), stdout = FALSE), 0L)
  for (ctx in test_contexts()) {
    for (name in names(models)) {
      saved <- load_reversed(file.path(folder, paste0(name, "-2.npz")), ctx)
      args <- c(list(load_reversed(files[[name]], ctx)), saved[names(saved) != "result"])
      for (network in c(demo_network(name), mx.compile(demo_network(name)))) {
        expect_no_warning(got <- do.call(network, args))
        expect_lt(largest_error(got, saved$result), 1e-4)
      }
    }
  }
})

test_that("the demos run, and those for text give sensible answers", {
  skip_if(!nzchar(Sys.getenv("MXND_WEIGHTS")), "no weights")
  skip_if_not_installed("jsonlite")
  skip_if_not_installed("png")
  run <- function(name) {
    file <- system.file("demo", paste0(name, ".R"), package = "mxnd")
    in_new_process(bquote(source(.(file))$value))
  }
  likeness <- run("minilm")
  expect_gt(likeness[1, 2], likeness[1, 3] + 0.5)
  expect_match(run("distilgpt2"), "^The best way to learn a language is to learn")
  expect_named(run("resnet18"))
})
