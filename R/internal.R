# The helpers that old scripts reach with `:::`. Those that are operators come from the registry.

mx.nd.internal.array <- function(src.array, ctx = NULL) {
  mx.nd.array(src.array, ctx)
}

mx.nd.internal.empty <- function(shape, ctx = NULL) {
  mx.nd.empty(shape, ctx)
}

mx.nd.internal.empty.array <- mx.nd.internal.empty

mx.nd.internal.as.array <- function(nd) {
  as.array(as_operand(nd))
}

mx.nd.internal.dim <- function(nd) {
  dims_of(nd)
}

mx.nd.internal.length <- function(nd) {
  length(nd)
}

mx.nd.internal.ctx <- function(nd) {
  ctx(nd)
}

mx.nd.internal.load <- function(filename) {
  mx.nd.load(filename)
}

mx.nd.internal.save <- function(ndarray, filename) {
  mx.nd.save(ndarray, filename)
}

mx.nd.internal.dispatch.Ops <- function(op, e1, e2) {
  if (!is.character(op) || length(op) != 1 || !op %in% operator_names) {
    abort("argument", "`op` must be the name of an infix operator, such as \"+\".", "op")
  }
  get(op, baseenv())(if (is.mx.ndarray(e2)) e1 else as_operand(e1), e2)
}
