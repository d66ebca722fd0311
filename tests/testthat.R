library(testthat)
library(mxnd)

test_check("mxnd")
