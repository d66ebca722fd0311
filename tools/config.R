# Checks the Rust toolchain and writes src/Makevars. `configure` runs this.

needs <- read.dcf("DESCRIPTION", "SystemRequirements")[[1]]
oldest <- sub(".*rustc >= ([0-9.]+).*", "\\1", gsub("\\s+", " ", needs))

give_up <- function(problem, remedy) {
  message("\nmxnd is written in Rust, and ", problem, ".\n", remedy, "\n")
  quit(status = 1)
}

# rustup installs here, but a graphical R often starts without it on the PATH.
cargo_home <- Sys.getenv("CARGO_HOME", file.path(Sys.getenv("HOME"), ".cargo"))
search_path <- paste(Sys.getenv("PATH"), file.path(cargo_home, "bin"), sep = .Platform$path.sep)
Sys.setenv(PATH = search_path)

check_tool <- function(name, command) {
  install <- paste0(
    "Install Rust ",
    oldest,
    " or later from https://rustup.rs, or with your package manager,\n",
    "and then install mxnd again."
  )
  path <- Sys.which(command)
  if (!nzchar(path)) {
    give_up(paste0("`", name, "` was not found"), install)
  }
  report <- suppressWarnings(system2(path, "--version", stdout = TRUE))[1]
  version <- regmatches(report, regexpr("[0-9]+\\.[0-9]+\\.[0-9]+", report))
  if (length(version) == 0) {
    give_up(paste0("`", path, " --version` failed"), install)
  }
  if (package_version(version) < oldest) {
    give_up(
      paste0("needs ", name, " ", oldest, " or later, not ", version),
      paste("Run `rustup update stable` if you have rustup. Otherwise:", install, sep = "\n")
    )
  }
  message("Using ", report)
  path
}

cargo <- check_tool("cargo", "cargo")
invisible(check_tool("rustc", Sys.getenv("RUSTC", "rustc")))

# Linux: our stand-ins for the CUDA driver's symbols stay private, cust's references to the others
# go with its unused code, and the library is never unloaded from under threads and finalizers.
link_flags <- switch(
  Sys.info()[["sysname"]],
  Darwin = "-Wl,-dead_strip",
  "-Wl,--exclude-libs,ALL -Wl,--gc-sections -Wl,-z,nodelete -ldl -lpthread -lm"
)

# In a checkout, a build also brings the R wrappers up to date, as rextendr::document() expects.
afterwards <- if (file.exists("tools/wrappers.R")) {
  'cd .. && "$(R_HOME)/bin$(R_ARCH_BIN)/Rscript" tools/wrappers.R'
} else {
  "rm -f $(STATLIB)"
}

file <- if (.Platform$OS.type == "windows") "src/Makevars.win" else "src/Makevars"
makevars <- readLines(paste0(file, ".in"))
fills <- c(CARGO_DIR = dirname(cargo), LINK_FLAGS = link_flags, AFTERWARDS = afterwards)
for (name in names(fills)) {
  makevars <- sub(paste0("@", name, "@"), fills[[name]], makevars, fixed = TRUE)
}
# Binary, so that Windows too gets the line ends that make wants.
output <- file(file, "wb")
writeLines(makevars, output)
close(output)
