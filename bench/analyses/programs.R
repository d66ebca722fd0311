# Thirty analyses in base R and stats alone, written as their users would write them and before
# anything was tuned for them. ../programs/common.R describes their parts.
programs <- list()

# The runner's first argument is this folder.
topics <- c("regression", "multivariate", "resampling", "time", "genes", "rasters", "cleaning")
for (topic in topics) {
  source(file.path(args[1], paste0(topic, ".R")))
}
