# Shared by the scripts in this folder: finds the tools that they need, or installs them under
# .toolchain (or $MXND_TOOLCHAIN). Source it from bash; it changes to the package's folder.

cd "$(dirname "${BASH_SOURCE[0]}")/.."
toolchain=${MXND_TOOLCHAIN:-$PWD/.toolchain}
mkdir -p "$toolchain"

say() { printf '== %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }
die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

conda=$(command -v micromamba || command -v mamba || command -v conda || true)

# from_conda NAME PACKAGE...: an environment from conda-forge, made once for each list of packages.
from_conda() {
  local prefix=$toolchain/$1
  shift
  [ "$(cat "$prefix/.packages" 2>/dev/null)" != "$*" ] || return 0
  [ -n "$conda" ] || die "installing $* needs micromamba, mamba or conda"
  say "Installing $* from conda-forge"
  rm -rf "$prefix"
  "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
  echo "$*" >"$prefix/.packages"
}

from_apt() {
  local sudo=sudo
  [ "$(id -u)" != 0 ] || sudo=
  say "Installing $* with apt"
  $sudo apt-get update -qq >&2
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes -qq --no-install-recommends "$@" >&2
}

use_cargo() {
  PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  have cargo && return
  [ -n "$conda" ] || die "cargo was not found; install Rust from https://rustup.rs"
  from_conda rust rust
  PATH=$toolchain/rust/bin:$PATH
}

# An install from a copy of the package then reuses what this checkout has compiled.
use_checkout_build() {
  export MXND_CHECKOUT_SRC=$PWD/src CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/src/rust/target}
}

# The R packages that the tests use, as CRAN spells them.
test_packages=(testthat withr jsonlite bit64 Matrix)

# One environment serves every script, so it also has what only some of them use.
use_conda_r() {
  from_conda r r-base=4.5 $(printf 'r-%s\n' "${test_packages[@]}" float lintr roxygen2 knitr rmarkdown xgboost reticulate arrow mirai pkgdown remotes collapse data.table dplyr ggplot2 lattice matrixStats pkgload tidyr | tr A-Z a-z)
  PATH=$toolchain/r/bin:$PATH
  use_library
}

# The oldest R that we claim. Debian's has the same version, but needs root.
use_oldest_r() {
  from_conda r-oldest r-base=4.2 $(printf 'r-%s\n' "${test_packages[@]}" | tr A-Z a-z)
  PATH=$toolchain/r-oldest/bin:$PATH
  use_library
}

# Packages go in a library of our own, one for each R, and never in the user's.
use_library() {
  library=$toolchain/library-$(R RHOME | cksum | cut -d ' ' -f 1)
  mkdir -p "$library"
  export R_LIBS=$library${user_libraries:+:$user_libraries}
}
user_libraries=${R_LIBS:-}

absent_packages() {
  Rscript -e 'for (p in commandArgs(TRUE)) if (!nzchar(system.file(package = p))) cat(p, "")' base "$@"
}

# use_r [PACKAGE...]: the R that is there if it has the packages or can get them, else a new one.
use_r() {
  if have Rscript && Rscript -e 'quit(status = getRversion() < "4.2")'; then
    use_library
    local absent
    absent=$(absent_packages "$@")
    [ -n "$absent" ] || return 0
    say "Installing $absent from CRAN"
    Rscript -e 'repos <- sub("@CRAN@", "https://cloud.r-project.org", getOption("repos"), fixed = TRUE)' \
      -e 'install.packages(commandArgs(TRUE), repos = repos)' $absent >&2 || true
    [ -n "$(absent_packages "$@")" ] || return 0
  fi
  if [ -n "$conda" ]; then
    use_conda_r
  elif have apt-get; then
    from_apt r-base-dev $(printf 'r-cran-%s\n' "${test_packages[@]}" | tr A-Z a-z)
    use_library
  else
    die "install R 4.2 or later (with the packages: $*), or micromamba so that this script can"
  fi
}

# A Python with the libraries that we share arrays with, for the tests and the benchmark.
use_conda_python() {
  from_conda python python=3.12 numpy pytorch-cpu safetensors
  # Inside R, PyTorch only looks for libraries in its own folder.
  ln -sf "$toolchain"/python/lib/*.so.* "$toolchain/python/lib/python3.12/site-packages/torch/lib"
  export RETICULATE_PYTHON=$toolchain/python/bin/python
}

# MXNet itself, to load the checkpoints that we save, and for the benchmark. It needs an old NumPy.
use_mxnet() {
  from_conda mxnet python=3.9 'numpy<1.24' pip libgomp libgfortran5
  export MXND_MXNET_PYTHON=$toolchain/mxnet/bin/python
  "$MXND_MXNET_PYTHON" -c 'import mxnet' 2>/dev/null ||
    "$MXND_MXNET_PYTHON" -m pip install --quiet mxnet==1.9.1 >&2
}

# pyarrow, to exchange Parquet files with. It runs in a process of its own, apart from R's Arrow.
use_pyarrow() {
  from_conda pyarrow python=3.12 numpy pyarrow
  export MXND_PYARROW_PYTHON=$toolchain/pyarrow/bin/python
}

# Where the demos keep the weights that they download.
use_weights() {
  export MXND_WEIGHTS=${MXND_WEIGHTS:-$toolchain/weights}
}

# A later XGBoost than the R package's, to move models between the two. It is the library that users
# get for a GPU, which also runs on the CPU.
use_other_xgboost() {
  from_conda xgboost python=3.12 pip
  export MXND_OTHER_XGBOOST=$toolchain/xgboost/lib/python3.12/site-packages/xgboost/lib/libxgboost.so
  [ -e "$MXND_OTHER_XGBOOST" ] ||
    "$toolchain/xgboost/bin/python" -m pip install --quiet --no-deps xgboost==3.5.0 >&2
}

# NVIDIA's compiler and assembler, which need no GPU. The version decides the PTX that we ship.
use_cuda_tools() {
  from_conda cuda cuda-nvrtc=12.0.76 cuda-nvcc-tools=12.0.76
  PATH=$PATH:$toolchain/cuda/bin
}

# use_cross_rust NAME: a Rust for other systems. conda-forge has the standard library for Arm, and its
# source for the rest. Builds go in a folder called NAME, so that they never wait for another's lock.
use_cross_rust() {
  from_conda rust-emulated rust=1.90 rust-src=1.90 rust-std-aarch64-unknown-linux-gnu=1.90
  PATH=$toolchain/rust-emulated/bin:$PATH
  export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/src/rust/target}/$1 CARGO_INCREMENTAL=0
}

# Cargo then links for Arm Linux, and runs what it has linked under QEMU. This QEMU also emulates
# the programs that a program starts, which otherwise takes a change to the kernel's settings.
use_arm() {
  from_conda arm gcc_impl_linux-aarch64=14 qemu-execve-aarch64
  export QEMU_EXECVE=$toolchain/arm/bin/qemu-execve-aarch64
  export QEMU_LD_PREFIX=$toolchain/arm/aarch64-conda-linux-gnu/sysroot
  ln -sf "$toolchain"/arm/lib/gcc/aarch64-*/*/libgcc_s.so.1 "$QEMU_LD_PREFIX/lib64"
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$toolchain/arm/bin/aarch64-conda-linux-gnu-gcc
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$QEMU_EXECVE
}

# An R for Arm Linux, whose own programs run under QEMU while the compilers run at full speed.
# Call use_arm first.
use_arm_r() {
  CONDA_OVERRIDE_GLIBC=2.34 from_conda r-arm --platform linux-aarch64 r-base=4.5 \
    $(printf 'r-%s\n' "${test_packages[@]}" | tr A-Z a-z)
  local prefix=$toolchain/r-arm program
  for program in "$prefix"/{bin/sed,lib/R/bin/Rscript,lib/R/bin/exec/R}; do
    [ ! -e "$program.arm" ] || continue
    mv "$program" "$program.arm"
    printf '#!/bin/sh\nexec "%s" "%s.arm" "$@"\n' "$QEMU_EXECVE" "$program" >"$program"
    chmod +x "$program"
  done
  # R starts this machine's shell and tools, which must not be emulated.
  unset QEMU_EXECVE
  PATH=$prefix/lib/R/bin:$PATH:$toolchain/arm/bin
  export CARGO_BUILD_TARGET=aarch64-unknown-linux-gnu
  use_library
}

# MinGW with the Universal C Runtime, as in Rtools. Debian 12's has the older runtime.
use_mingw() {
  from_conda mingw gcc_impl_win-64=14
  PATH=$PATH:$toolchain/mingw/bin
}

# What `rustup target add x86_64-pc-windows-gnu` would install. conda-forge lacks that standard
# library, so it is built from source, once. Call use_cross_rust and use_mingw first.
use_windows_std() {
  local target=x86_64-pc-windows-gnu rustlib=$toolchain/rust-emulated/lib/rustlib
  [ ! -d "$rustlib/$target" ] || return 0
  say "Building Rust's standard library for Windows"
  local work=$toolchain/rust-emulated/std-build
  rm -rf "$work"
  mkdir -p "$work/src" "$work/$target/lib"
  printf '[package]\nname = "empty"\nedition = "2024"\n[workspace]\n' >"$work/Cargo.toml"
  touch "$work/src/lib.rs"
  (
    cd "$work"
    export RUSTC_BOOTSTRAP=1
    CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_DEV_DEBUG_ASSERTIONS=false CARGO_INCREMENTAL=0 \
      cargo build --quiet -Zbuild-std=std,panic_unwind,panic_abort,test --target $target --target-dir out
    cp out/$target/debug/deps/*.rlib $target/lib
    rm $target/lib/libempty-*
    # Every program for this target is linked between these two objects.
    for name in rsbegin rsend; do
      rustc --target $target --emit obj -o $target/lib/$name.o "$rustlib/src/rust/library/rtstartup/$name.rs"
    done
  )
  mv "$work/$target" "$rustlib"
  rm -rf "$work"
}

# Cargo then runs programs for Windows under Wine. conda-forge has no Wine, so it comes from apt.
use_wine() {
  have wine || from_apt wine wine64
  export WINEPREFIX=$toolchain/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
  # Wine can only store names in other alphabets under a UTF-8 locale.
  export LC_ALL=C.UTF-8
  export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine
  [ -d "$WINEPREFIX" ] || wine wineboot --init >/dev/null 2>&1 || die "Wine did not start"
  local random=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
  [ -e "$random" ] || x86_64-w64-mingw32-gcc -shared -o "$random" tools/windows/random.c
}

# cargo_totals LOG: adds up the results of the test programs. It fails if one of them did, or if no
# test ran at all.
cargo_totals() {
  awk '
    /^test result:/ { passed += $4; failed += $6; skipped += $8 }
    END {
      print passed + 0 " passed, " failed + 0 " failed, " skipped + 0 " skipped"
      exit failed || !passed
    }
  ' "$1"
}

# run_readme LIBRARY: runs the README's example with the mxnd that is there.
run_readme() {
  sed -n '/^```r$/,/^```$/ { /^```/!p; /^```$/q; }' README.md |
    R_LIBS=$1 R --vanilla --no-echo >/dev/null
  say "The README's example ran"
}

# install_package [OPTION...]
install_package() {
  [ "${MXND_INSTALLED_IN:-}" != "$library" ] || return 0
  say "Building mxnd; the first time takes a few minutes"
  R CMD INSTALL --preclean --library="$library" "$@" . >"$toolchain/install.log" 2>&1 || {
    cat "$toolchain/install.log" >&2
    die "mxnd did not install"
  }
}

# For a script that runs several others: they then use this install, and do not make their own.
install_package_once() {
  install_package
  export MXND_INSTALLED_IN=$library
}
