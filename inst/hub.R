# The path of a model's file for the demos. It is kept under the folder that the environment
# variable MXND_WEIGHTS names, or else for this session, and comes from Hugging Face if it is not
# there yet.
hub_file <- function(model, file = "model.safetensors") {
  path <- file.path(Sys.getenv("MXND_WEIGHTS", tempdir()), model, file)
  if (!file.exists(path)) {
    dir.create(dirname(path), showWarnings = FALSE, recursive = TRUE)
    # A download that is cut short must not pass for the file.
    draft <- tempfile(tmpdir = dirname(path))
    old <- options(timeout = max(3600, getOption("timeout")))
    on.exit({
      options(old)
      unlink(draft)
    })
    hub <- Sys.getenv("HF_ENDPOINT", "https://huggingface.co")
    url <- paste(hub, model, "resolve/main", file, sep = "/")
    utils::download.file(url, draft, mode = "wb", quiet = !interactive())
    file.rename(draft, path)
  }
  path
}
