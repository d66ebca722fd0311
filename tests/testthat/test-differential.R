# MXND_PROGRAMS sets how many programs each back end runs.
test_that("random base R programs give the same results on NDArrays", {
  count <- as.integer(Sys.getenv("MXND_PROGRAMS", "1500"))
  first <- as.integer(Sys.getenv("MXND_FIRST_PROGRAM", "1"))
  on_each_back_end(function(ctx) {
    problems <- unlist(lapply(first - 1 + seq_len(count), try_program, ctx))
    expect_identical(utils::head(problems), NULL)
    # Each SIMD level gets other programs.
    first <<- first + count
  })
})

test_that("programs that reach rare corners of base R's attributes agree too", {
  seeds <- c(101624, 102378, 108192, 111602, 113351, 202248, 217299, 383186)
  on_each_back_end(function(ctx) expect_null(unlist(lapply(seeds, try_program, ctx))))
})
