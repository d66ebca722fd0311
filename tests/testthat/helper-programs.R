# Random base R programs. A step looks at the plain value so far, and gives a call on `x` that
# usually suits it. Arrays inside the call may or may not become NDArrays on our side.

one_of <- function(...) {
  ...elt(sample.int(...length(), 1))
}

chance <- function(p) {
  stats::runif(1) < p
}

small_array <- function(
  dims = sample(0:5, sample(1:4, 1, prob = c(3, 5, 2, 1)), TRUE, c(0.2, 2, 3, 3, 2, 1)),
  type = one_of("double", "double", "integer", "logical")
) {
  n <- prod(dims)
  x <- switch(
    type,
    double = sample(c(-24:24 / 4, if (chance(0.1)) c(Inf, -Inf, NaN)), n, TRUE),
    integer = sample(-6:6, n, TRUE),
    logical = stats::runif(n) < 0.5
  )
  x[stats::runif(n) < one_of(0, 0, 0.1, 0.5)] <- NA
  labels <- if (chance(0.4)) {
    lapply(dims, function(n) if (n > 0 && chance(0.7)) make.unique(sample(letters, n, TRUE)))
  }
  if (length(dims) == 1 && chance(0.85)) {
    return(stats::setNames(x, labels[[1]]))
  }
  if (any(lengths(labels) > 0) && chance(0.3)) {
    names(labels) <- LETTERS[seq_along(dims)]
  }
  array(x, dims, if (any(lengths(labels) > 0)) labels)
}

extents <- function(a) {
  if (is.array(a)) dim(a) else length(a)
}

# Marks a value that our side may wrap.
either <- function(value) {
  if ((is.numeric(value) || is.logical(value)) && chance(0.5)) call("wrap", value) else value
}

partner <- function(a) {
  either(one_of(small_array(extents(a)), c(small_array(1)), c(small_array(NROW(a)))))
}

random_subscript <- function(n, names) {
  some <- function(k = sample(0:4, 1)) sample.int(max(n, 1), k, TRUE)
  either(one_of(
    some(),
    some(1),
    some() + 0.5,
    -some(),
    c(0, some()),
    c(some(), NA),
    n:1,
    seq(1, max(n, 1), by = 2),
    min(2, n):n,
    c(some(), n + 2),
    c(-1, 1),
    stats::runif(n) < 0.6,
    sample(c(TRUE, FALSE, NA), n, TRUE),
    c(TRUE, FALSE),
    NA,
    NULL,
    if (is.null(names)) some(2) else sample(c(names, names, "?"), 2, TRUE),
    factor(some())
  ))
}

random_subscripts <- function(a) {
  dims <- extents(a)
  if (length(dims) > 1 && chance(0.15)) {
    columns <- vapply(
      dims,
      function(n) sample(c(rep(seq_len(n), 9), 0, NA, n + 1), 3, TRUE),
      double(3)
    )
    return(list(either(columns)))
  }
  if (length(dims) == 1 || chance(0.25)) {
    return(list(if (chance(0.2)) quote(x > 0) else random_subscript(length(a), names(a))))
  }
  empty <- unname(as.list(formals(function(x) NULL)))
  unlist(
    lapply(seq_along(dims), function(k) {
      if (chance(0.35)) empty else list(random_subscript(dims[[k]], dimnames(a)[[k]]))
    }),
    FALSE
  )
}

random_margin <- function(a) {
  rank <- length(extents(a))
  sample.int(rank, sample.int(max(rank - chance(0.9), 1), 1))
}

# Base R's pmax() gives integers for two plain logicals, but logicals if one has a class. Adding 0L
# makes both sides give integers.
larger <- function(a, b) pmax(a + 0L, b)
smaller <- function(a, b) pmin(a + 0L, b)

on_x <- function(name, ...) {
  as.call(list(as.name(name), quote(x), ...))
}

# The results of these are exact, so further steps may follow them.
exact_steps <- list(
  extract = function(a) {
    as.call(c(quote(`[`), quote(x), random_subscripts(a), if (chance(0.3)) list(drop = FALSE)))
  },
  assign = function(a) {
    value <- either(c(small_array(one_of(1, 1, 1, 2, 3, 0))))
    as.call(c(quote(`[<-`), quote(x), random_subscripts(a), list(value = value)))
  },
  assign_all = function(a) {
    target <- as.call(c(quote(`[`), quote(x), random_subscripts(a)))
    bquote({
      .(target) <- rev(.(target)) * 2L + seq_along(.(target))
      x
    })
  },
  element = function(a) {
    at <- lapply(if (chance(0.5)) extents(a) else length(a), function(n) sample.int(n + 1, 1))
    if (chance(0.5)) {
      as.call(c(quote(`[[`), quote(x), at))
    } else {
      as.call(c(quote(`[[<-`), quote(x), at, value = either(one_of(1L, 0.5, NA))))
    }
  },
  operator = function(a) {
    sides <- sample(list(quote(x), partner(a)))
    as.call(c(
      as.name(one_of("+", "-", "*", "<", "==", ">=", "&", "|", "xor", "larger", "smaller")),
      sides
    ))
  },
  unary = function(a) {
    on_x(one_of(
      "-",
      "!",
      "abs",
      "sign",
      "floor",
      "round",
      "is.na",
      "is.finite",
      "is.infinite",
      "anyNA",
      "t",
      "rev",
      "c",
      "cumsum",
      "cummax",
      "cummin",
      "range",
      "sum"
    ))
  },
  permute = function(a) on_x("aperm", sample.int(length(extents(a)))),
  reshape = function(a) on_x("dim<-", one_of(NULL, rev(extents(a)), c(length(a), 1), 7)),
  combine = function(a) on_x("c", k = either(small_array()), one_of(NULL, 2L), partner(a)),
  bind = function(a) {
    other <- either(small_array(one_of(
      1,
      0,
      2,
      NROW(a),
      NCOL(a),
      c(NROW(a), 2),
      c(2, NCOL(a)),
      c(NROW(a), 0)
    )))
    as.call(c(
      as.name(one_of("cbind", "rbind")),
      sample(list(quote(x), other, k = 1L))[seq_len(sample(2:3, 1))],
      quote(x)
    ))
  },
  repeated = function(a) {
    one_of(
      on_x("rep", 2),
      on_x("rep", each = 2, times = 3),
      on_x("rep", length.out = sample(0:9, 1)),
      on_x("rep", sample(0:2, length(a), TRUE)),
      on_x("rep", each = 3, length.out = 7)
    )
  },
  # Base R keeps the dim of a 1-d array only in some cases, which depend on whether it knows the
  # array to be sorted.
  sorted = function(a) {
    values <- if (length(dim(a)) == 1) quote(c(x)) else quote(x)
    call("sort", values, decreasing = chance(0.5), na.last = one_of(NA, TRUE, FALSE))
  },
  differences = function(a) on_x("diff", sample(1:2, 1), sample(1:2, 1)),
  ends = function(a) on_x(one_of("head", "tail"), one_of(2, -1, 0, c(2, 1))),
  totals = function(a) {
    on_x(one_of("rowSums", "colSums"), na.rm = chance(0.5), dims = one_of(1, 1, 2))
  },
  applied = function(a) {
    reducer <- as.name(one_of("sum", "min", "max", "any", "all", "median"))
    one_of(
      on_x("apply", random_margin(a), reducer, na.rm = chance(0.5)),
      on_x("apply", random_margin(a), as.name(one_of("cumsum", "which.max", "which.min", "rev")))
    )
  },
  swept = function(a) {
    margin <- random_margin(a)
    on_x("sweep", margin, either(small_array(extents(a)[margin])), one_of("-", "*", ">", "larger"))
  },
  crossed = function(a) {
    as.call(c(
      quote(outer),
      sample(list(quote(x), either(small_array(one_of(3, c(2, 2)))))),
      one_of("*", "+", "<", "smaller")
    ))
  },
  chosen = function(a) {
    call("ifelse", one_of(quote(x), quote(x > 0)), one_of(quote(x), partner(a)), partner(a))
  },
  found = function(a) call("which", quote(x > 0), arr.ind = chance(0.3)),
  largest = function(a) on_x("max.col", one_of("first", "last", "random")),
  product = function(a) {
    other <- either(small_array(one_of(
      1,
      NROW(a),
      NCOL(a),
      c(NCOL(a), 2),
      c(2, NROW(a)),
      c(NROW(a), 1),
      c(1, NCOL(a))
    )))
    as.call(c(
      as.name(one_of("%*%", "crossprod", "tcrossprod")),
      sample(list(quote(x), one_of(other, other, quote(x))))
    ))
  }
)

last_steps <- list(
  math = function(a) {
    on_x(one_of("exp", "sqrt", "log", "tanh", "cumprod", "scale", "var", "signif"))
  },
  rounded = function(a) call(one_of("round", "signif"), quote(x / 7 * 100), sample(-1:4, 1)),
  divided = function(a) call(one_of("/", "^", "%%", "%/%"), quote(x), partner(a)),
  summary = function(a) {
    on_x(one_of("mean", "prod", "sd", "median", "rowMeans", "colMeans"), na.rm = chance(0.5))
  },
  applied = function(a) {
    on_x(
      "apply",
      random_margin(a),
      as.name(one_of("mean", "prod", "sd", "var")),
      na.rm = chance(0.5)
    )
  },
  scaled = function(a) {
    on_x("scale", one_of(TRUE, FALSE, seq_len(NCOL(a))), one_of(TRUE, FALSE, seq_len(NCOL(a))))
  }
)

# What a call gives or how it fails, and whether it warns. Random ties must use the same draws.
outcome <- function(call, x, wrap) {
  warned <- FALSE
  value <- withCallingHandlers(
    tryCatch(withr::with_seed(1, eval(call, list(x = x, wrap = wrap))), error = identity),
    warning = function(cnd) {
      warned <<- TRUE
      invokeRestart("muffleWarning")
    }
  )
  # `!` and `-` can give a 1-d array a copy of its dimnames as names, which names() never shows.
  if (length(dim(value)) == 1 && !is.object(value)) {
    value <- array(value, dim(value), dimnames(value))
  }
  list(value = value, warned = warned)
}

# How our outcome differs from base R's, or NULL.
disagreement <- function(got, want) {
  if (inherits(want$value, "error")) {
    # Broadcasting accepts some operands that base R does not.
    lenient <- grepl("non-conformable arrays|do not match the length", conditionMessage(want$value))
    # Before R 4.4 not all products dispatch, so the error may be base R's own.
    undispatched <- getRversion() < "4.4.0" &&
      inherits(got$value, "error") &&
      identical(conditionMessage(got$value), conditionMessage(want$value))
    return(
      if (!lenient && !undispatched && !inherits(got$value, "mxnd_error")) {
        paste("base R fails:", conditionMessage(want$value))
      }
    )
  }
  if (inherits(got$value, "error")) {
    return(conditionMessage(got$value))
  }
  read <- outcome(quote(plain(x)), got$value, NULL)
  blurred <- lapply(list(want$value, read$value), function(x) {
    if (is.double(x)) replace(x, is.na(x), NA) else x
  })
  sorted <- lapply(blurred, function(x) attributes(x)[sort(names(attributes(x)))])
  problems <- c(
    all.equal(blurred[[1]], blurred[[2]], tolerance = 1e-12),
    all.equal(sorted[[1]], sorted[[2]]),
    all.equal(typeof(want$value), typeof(read$value)),
    if (want$warned != (got$warned || read$warned)) paste("base R warns:", want$warned)
  )
  if (!all(problems == "TRUE")) toString(setdiff(problems, "TRUE"))
}

# Runs one random program on plain values and on NDArrays, and describes the first step at which
# they disagree.
try_program <- function(seed, ctx) {
  set.seed(seed)
  a <- small_array()
  wrap <- function(value) as.mx.ndarray(value, ctx)
  x <- wrap(a)
  steps <- c(sample(exact_steps, sample(1:3, 1), TRUE), if (chance(0.4)) sample(last_steps, 1))
  for (step in steps) {
    call <- step(a)
    want <- outcome(call, a, identity)
    got <- outcome(call, x, wrap)
    # A second evaluation is compared, so that this one is still pending for the next step.
    problem <- disagreement(outcome(call, x, wrap), want)
    if (!is.null(problem)) {
      return(sprintf("seed %d: %s: %s, with x = %s", seed, problem, deparse1(call), deparse1(a)))
    }
    if (!is_numbers(want$value) || want$warned || length(want$value) > 2000) {
      break
    }
    # sort() fails to remove NA from a vector that R knows to be sorted. This makes R forget that.
    a <- unserialize(serialize(want$value, NULL, version = 2))
    x <- if (is.mx.ndarray(got$value)) got$value else wrap(a)
  }
}
