# A test that leaves a setting changed gets a warning. Otherwise a later test would fail in its
# place, and perhaps only where there is a GPU.
if (utils::packageVersion("testthat") >= "3.2.0") {
  testthat::set_state_inspector(function() {
    list(ctx = mx.ctx.default(), options = options()[startsWith(names(options()), "mxnd.")])
  })
}
