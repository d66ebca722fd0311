# Writes the inputs that fuzzing starts from. tools/fuzz runs this in src/rust.

fixtures <- "../../tests/testthat/fixtures"
corpus <- function(target) {
  folder <- file.path("fuzz/corpus", target)
  dir.create(folder, recursive = TRUE)
  folder
}
write_each <- function(texts, target) {
  invisible(Map(writeLines, texts, file.path(corpus(target), seq_along(texts))))
}

for (target in c("params", "numpy")) {
  file.copy(dir(file.path(fixtures, target), full.names = TRUE), corpus(target))
}
write_each("0\tage in years\tq\n1 b int\n\n2 c float", "feature_map")

column <- '{"data": [8, true], "shape": [%s], "typestr": "%s", "version": 3%s}'
bits <- ', "mask": {"data": [0, true], "shape": [16], "typestr": "|t1"}'
flags <- ', "mask": {"data": [3, false], "shape": [1, 3], "typestr": "|b1", "strides": [0, 2]}'
columns <- sprintf(column, 9, c("<f4", ">i8", "|b1", "<f16", "<u8", "<f2"), c("", bits))
matrices <- sprintf(column, "2, 3", "<u2", c(flags, ', "strides": [-4, 7], "stream": 1'))
write_each(c(columns, matrices, paste0("[", toString(columns), "]")), "interface")
