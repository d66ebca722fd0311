#!/bin/sh
# Builds libmxnd.a. Makevars runs this in src/, with any further arguments for cargo.
set -eu

# A release tarball has its crates with it. It builds offline on two cores, as CRAN asks, and leaves
# nothing behind. Otherwise cargo's home, flags and target folder are the user's.
if [ -f rust/vendor.tar.xz ]; then
  trap 'rm -rf vendor' EXIT
  tar -xf rust/vendor.tar.xz
  CARGO_HOME=$(pwd)/vendor/.home
  export CARGO_HOME
  set -- "$@" --offline --jobs 2 --target-dir vendor/.target \
    --config 'source.crates-io.replace-with="vendor"' --config 'source.vendor.directory="vendor"'
fi

# This only satisfies cust's build script. A new path rebuilds all that uses cust, so tools/release
# names the checkout's.
CUDA_LIBRARY_PATH=${MXND_CHECKOUT_SRC:-$(pwd)}/rust/crates/cuda/link
export CUDA_LIBRARY_PATH

# Cargo says in JSON where it put the library. \042 is a quote, and \134 the backslash of Windows.
cargo build --package mxnd --lib --release --locked --manifest-path rust/Cargo.toml \
  --message-format json-render-diagnostics "$@" >cargo.json
built=$(tr '\042' '\n' <cargo.json | grep 'libmxnd\.a$' | tr -s '\134' /)
cp "$built" libmxnd.a
rm -f cargo.json
