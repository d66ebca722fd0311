# Checks the Rust toolchain and writes src/Makevars. `configure` runs this, and `configure.win` runs
# it with the argument "windows".

for_windows <- identical(commandArgs(TRUE), "windows")
needs <- read.dcf("DESCRIPTION", "SystemRequirements")[[1]]
oldest <- sub(".*rustc >= ([0-9.]+).*", "\\1", gsub("\\s+", " ", needs))

give_up <- function(problem, remedy) {
  message("\nmxnd is written in Rust, and ", problem, ".\n", remedy, "\n")
  quit(status = 1)
}

# rustup installs here, but a graphical R often starts without it on the PATH. On Windows, R sets
# HOME to the Documents folder, which is not where rustup installs.
home <- Sys.getenv(if (for_windows) "USERPROFILE" else "HOME")
cargo_home <- Sys.getenv("CARGO_HOME", file.path(home, ".cargo"))
search_path <- paste(Sys.getenv("PATH"), file.path(cargo_home, "bin"), sep = .Platform$path.sep)
Sys.setenv(PATH = search_path)

# NA if the program fails, as rustup's `cargo` does before a toolchain is installed.
first_line <- function(program, args) {
  lines <- tryCatch(system2(program, args, stdout = TRUE), warning = \(w) NA, error = \(e) NA)
  as.character(lines[1])
}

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
  report <- first_line(path, "--version")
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
rustc <- check_tool("rustc", Sys.getenv("RUSTC", "rustc"))

# Rtools links with MinGW, or with LLVM on Arm. rustup's default target is for Microsoft's linker.
target <- if (R.version$arch == "aarch64") "aarch64-pc-windows-gnullvm" else "x86_64-pc-windows-gnu"
has_target <- function() {
  dir.exists(first_line(rustc, c("--print", "target-libdir", "--target", target)))
}
if (for_windows && !has_target()) {
  give_up(
    paste0("R on Windows needs Rust's target ", target, ", which is not installed"),
    paste0("Run `rustup target add ", target, "`, and then install mxnd again.")
  )
}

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

file <- if (for_windows) "src/Makevars.win" else "src/Makevars"
makevars <- readLines(paste0(file, ".in"))
fills <- c(
  # On Windows, make's shell spells C:/ as /c/, since a colon separates the folders of its PATH.
  CARGO_DIR = sub("^([A-Za-z]):", "/\\L\\1", dirname(cargo), perl = TRUE),
  TARGET = target,
  LINK_FLAGS = link_flags,
  AFTERWARDS = afterwards
)
for (name in names(fills)) {
  makevars <- sub(paste0("@", name, "@"), fills[[name]], makevars, fixed = TRUE)
}
# Binary, so that Windows too gets the line ends that make wants.
output <- file(file, "wb")
writeLines(makevars, output)
close(output)
