# The functions that ?MXNDArray lists as giving another answer on an NDArray than on plain values.
documented_exceptions <- function() {
  page <- paste(as.character(tools::Rd_db("mxnd")[["MXNDArray.Rd"]]), collapse = "")
  section <- sub("\\\\section\\{.*", "", sub(".*\\{Where the class shows\\}", "", page))
  sub("\\(\\)", "", regmatches(section, gregexpr("[[:alnum:]._]+\\(\\)", section))[[1]])
}

for (package in c("base", "stats", "matrixStats", "collapse")) {
  test_that(paste(package, "gives its plain answers, and never calls us for each element"), {
    skip_on_cran()
    skip_if_not_installed(package)
    skip_if(nzchar(Sys.getenv("MXND_SANITIZER")), "too slow under a sanitizer")
    # Some of the functions change options or the like, so they get a process of their own.
    helper <- normalizePath(test_path("helper-walk.R"))
    walks <- in_new_process(bquote({
      home <- new.env(parent = asNamespace("mxnd"))
      sys.source(.(helper), home)
      contexts <- c(list(mx.cpu()), if (mx.gpu.count() > 0) list(mx.gpu()))
      lapply(contexts, function(ctx) home$walk_package(.(package), ctx))
    }))
    for (walk in walks) {
      expect_gt(walk$count, 50)
      unexplained <- walk$problems[!names(walk$problems) %in% documented_exceptions()]
      expect_identical(paste(names(unexplained), unexplained), character())
    }
  })
}

for (package in c("base", "stats")) {
  test_that(paste(package, "gives the right answer or none, when it is traced"), {
    skip_on_cran()
    skip_if(nzchar(Sys.getenv("MXND_SANITIZER")), "too slow under a sanitizer")
    helpers <- normalizePath(test_path(c("helper-walk.R", "helper-derivatives.R")))
    problems <- in_new_process(bquote({
      home <- new.env(parent = globalenv())
      lapply(.(helpers), sys.source, home)
      sapply(home$walked_functions(.(package)), simplify = FALSE, function(name) {
        f <- getExportedValue(.(package), name)
        forms <- home$forms_for(name)
        utils::capture.output(found <- lapply(forms, home$trace_problem, f, home$walk_inputs(25)))
        found
      })
    }))
    expect_gt(length(problems), 300)
    # This one compares the attributes, among which is our class.
    expect_null(unlist(problems[names(problems) != "attr.all.equal"]))
  })
}
