# The outside crates that mxnd builds with.
#   Rscript tools/crates.R authors        writes inst/AUTHORS
#   Rscript tools/crates.R prune FOLDER   cuts the output of `cargo vendor` down to what builds use

cargo <- function(...) {
  system2("cargo", c(..., "--locked", "--manifest-path src/rust/Cargo.toml"), stdout = TRUE)
}

targets <- paste0(
  c("x86_64", "aarch64"),
  rep(c("-unknown-linux-gnu", "-unknown-linux-musl", "-apple-darwin"), each = 2)
)
targets <- paste("--target", c(targets, "x86_64-pc-windows-gnu", "x86_64-unknown-freebsd"))
tree <- cargo("tree --quiet --package mxnd --edges normal,build --prefix none", targets)
used <- unique(sub("^(\\S+) v(\\S+).*", "\\1-\\2", tree))

write_authors <- function() {
  all <- jsonlite::parse_json(cargo("metadata --quiet --format-version 1"))$packages
  outside <- function(crate) {
    !is.null(crate$source) && paste0(crate$name, "-", crate$version) %in% used
  }
  entry <- function(crate) {
    authors <- trimws(gsub("<[^>]*>?", "", unlist(crate$authors)))
    authors <- authors[nzchar(authors)]
    c(
      "",
      paste0(crate$name, " ", crate$version, " (", crate$license, ")"),
      paste(" ", if (length(authors) > 0) toString(authors) else "Its contributors"),
      if (!is.null(crate$repository)) paste(" ", crate$repository)
    )
  }
  header <- c(
    "mxnd is built with these Rust crates, whose authors hold their copyright. A release tarball",
    "has their source and licence texts in src/rust/vendor.tar.xz."
  )
  entries <- unlist(lapply(Filter(outside, all), entry))
  writeLines(c(header, entries), "inst/AUTHORS", useBytes = TRUE)
}

# Cargo wants a manifest for each crate of the lock file, even one for another system.
prune <- function(crate) {
  files <- dir(crate, all.files = TRUE, no.. = TRUE)
  spare <- if (basename(crate) %in% used) {
    intersect(files, c("tests", "benches", "examples", ".github", "Cargo.lock", "CHANGELOG.md"))
  } else {
    setdiff(files, c("Cargo.toml", ".cargo-checksum.json"))
  }
  unlink(file.path(crate, spare), recursive = TRUE)
  if (!basename(crate) %in% used) {
    dir.create(file.path(crate, "src"))
    file.create(file.path(crate, "src", "lib.rs"))
  }
  listing <- file.path(crate, ".cargo-checksum.json")
  sums <- jsonlite::read_json(listing)
  intact <- file.exists(file.path(crate, names(sums$files))) & basename(crate) %in% used
  sums$files <- sums$files[intact]
  jsonlite::write_json(sums, listing, auto_unbox = TRUE)
}

args <- commandArgs(trailingOnly = TRUE)
invisible(switch(
  args[[1]],
  authors = write_authors(),
  prune = lapply(dir(args[[2]], full.names = TRUE), prune)
))
