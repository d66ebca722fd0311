bytes_of <- function(file) {
  readBin(file, raw(), file.size(file))
}

file_formats <- c(".npy", ".npz", ".params", ".safetensors")

# A temporary file of these bytes, whose name says nothing of its format.
local_bytes <- function(bytes, env = parent.frame()) {
  file <- withr::local_tempfile(fileext = ".dat", .local_envir = env)
  writeBin(bytes, file)
  file
}

saved_bytes <- function(arrays, format) {
  file <- withr::local_tempfile(fileext = format)
  mx.nd.save(arrays, file)
  bytes_of(file)
}

gzipped <- function(bytes) {
  file <- withr::local_tempfile()
  out <- gzfile(file, "wb")
  writeBin(bytes, out)
  close(out)
  bytes_of(file)
}

# A safetensors file. Each argument is a list of a type, a length and the bytes of a vector.
safetensors_bytes <- function(..., header_size = 0) {
  members <- list(...)
  values <- lapply(members, `[[`, 3)
  ends <- cumsum(lengths(values))
  entries <- sprintf(
    '"%s":{"dtype":"%s","shape":[%d],"data_offsets":[%d,%d]}',
    names(members),
    vapply(members, `[[`, "", 1),
    vapply(members, `[[`, 0, 2),
    ends - lengths(values),
    ends
  )
  header <- paste0("{", paste(entries, collapse = ","), "}")
  header <- paste0(header, strrep(" ", max(header_size - nchar(header), 0)))
  c(writeBin(c(nchar(header), 0L), raw()), charToRaw(header), unlist(values, use.names = FALSE))
}

loaded_values <- function(file, ...) {
  lapply(mx.nd.load(file, ...), as.array)
}
