# Calls every function that a package exports on plain numbers and on NDArrays, and compares.
# bench/cliffs.R uses this too, to time the same calls.

# Functions that would act on the process, its files or its graphics, or that define the language.
not_walked <- paste0(
  "^(\\.|q$|quit|[Ss]ys|file|dir|gc|mem|set[A-Z._]|sink|close|open|read|write|scan|source|",
  "browser|(un)?debug|(un|re)?trac|library|require|load|save|(de|at)tach|dump|dput|dget|cat$|",
  "print|message|warning|stop|options|(un)?lock|invoke|tryInvoke|on.exit|return|break|next|",
  "repeat|while|for$|if$|function|Recall|Tailcall|Exec|reg\\.|flush|seek|socket|serverSocket|",
  "pushBack|clearPush|isatty|getConnection|Cstack|proc.time|date$|RNG|env|new.env|pos.to|",
  "as.environment|parent|topenv|eval|local|with|packageStartup|signalCondition|globalCalling|",
  "addTask|removeTask|rm$|remove$|delayed|assign|<-|<<-|=$|~$|UseMethod|NextMethod|",
  "standardGeneric|icuSet|bindtext|curlGet|unlink|contributors|licen|autoload|alloc|mtfrm|",
  "chooseOps)|plot|heatmap|cpgram|qqline|scatter.smooth|rect.hclust|tsdiag"
)

# These would take the values for extents or counts, and need far too much time or memory.
too_costly <- c("array", "arrayInd", "fisher.test", "r2dtable", "rWishart", "slice.index", "vector")

walked_functions <- function(package) {
  names <- grep(not_walked, sort(getNamespaceExports(package)), value = TRUE, invert = TRUE)
  home <- asNamespace(package)
  # Leave out S3 methods, which are not meant to be called on other classes.
  is_method <- function(name) {
    name %in% registered_methods(package) || isTRUE(utils::isS3method(name, envir = home))
  }
  usable <- function(name) is.function(getExportedValue(package, name)) && !is_method(name)
  Filter(usable, setdiff(names, too_costly))
}

registered_methods <- function(package) {
  if (package != "base") getNamespaceInfo(package, "S3methods")[, 3]
}

walk_forms <- alist(
  f(v), f(p), f(i), f(l), f(m), f(square), f(v, w), f(v, group), f(v, 2), f(m, 2), f(m, m),
  f(m, row_group), f(p, 2, 3)
)

# For these, a second vector of numbers makes no sense. They do not check, and give garbage for
# plain values too.
forms_for <- function(name) {
  unchecked <- c("%cr%", "gregexec", "groupid", "prettyNum", "seqid")
  if (name %in% unchecked) walk_forms[lengths(walk_forms) == 2] else walk_forms
}

walk_inputs <- function(n) {
  draw <- function() round(stats::runif(n, 1, 50), 2)
  withr::with_seed(1, {
    v <- draw()
    m <- matrix(draw(), ncol = 5)
    list(
      v = v,
      w = round(draw()),
      p = v / 51,
      i = as.integer(v),
      l = v > 20,
      m = m,
      square = crossprod(m)
    )
  })
}

# The value of one call or its error, with the calls into Rust and the seconds that it took. Each
# gets inputs of its own, since some functions change them in place.
walk_once <- function(f, form, inputs, wrap) {
  n <- length(inputs$v)
  data <- lapply(inputs[intersect(names(inputs), all.vars(form))], wrap)
  data <- c(data, list(f = f, group = rep_len(1:4, n), row_group = rep_len(1:4, n / 5)))
  run <- function() mx.nd.wait(eval(form, data, baseenv()))
  set.seed(2)
  calls <- ffi_call_count()
  start <- Sys.time()
  value <- tryCatch(suppressMessages(suppressWarnings(run())), error = identity)
  list(value = value, calls = ffi_call_count() - calls, seconds = as.double(Sys.time() - start))
}

fresh_copy <- function(x) {
  unserialize(serialize(x, NULL))
}

# A result as nested lists of plain values and attributes, which all.equal() can compare.
comparable <- function(x) {
  if (!is.atomic(x) && !is.list(x)) {
    return(typeof(x))
  }
  class <- setdiff(oldClass(x), c("MXNDArray", "matrix", "array", "numeric", "integer", "logical"))
  x <- unclass(x)
  attributes <- attributes(x)[setdiff(sort(names(attributes(x))), ".internal.selfref")]
  values <- if (is.list(x)) lapply(unname(x), comparable) else c(x, use.names = FALSE)
  if (is.double(values)) {
    values[is.na(values)] <- NA
  }
  list(
    typeof(x),
    values,
    as.character(class),
    lapply(attributes[length(attributes) > 0], comparable)
  )
}

# What goes wrong for one function on NDArrays, in the first form of call in which anything does.
walk_problem <- function(f, forms, ctx) {
  wrap <- function(x) as.mx.ndarray(x, ctx)
  for (form in forms) {
    want <- walk_once(f, form, walk_long, fresh_copy)
    if (inherits(want$value, "error")) {
      next
    }
    got <- walk_once(f, form, walk_long, wrap)
    # If a function calls mxnd for each element or row, it makes fewer calls on a shorter input.
    growth <- if (got$calls > 150) got$calls - walk_once(f, form, walk_short, wrap)$calls else 0
    problem <- if (inherits(got$value, "error")) {
      conditionMessage(got$value)
    } else if (
      !isTRUE(all.equal(comparable(want$value), comparable(got$value), tolerance = 1e-7))
    ) {
      "has another result"
    } else if (growth > 100 || got$calls > 1000) {
      paste("makes", got$calls, "calls")
    }
    if (!is.null(problem)) {
      return(paste(deparse1(form), problem))
    }
  }
  NULL
}

walk_long <- walk_inputs(400)
walk_short <- walk_inputs(100)

# The problems of all of a package's functions, by name, and how many functions were tried.
walk_package <- function(package, ctx) {
  names <- walked_functions(package)
  withr::local_output_sink(withr::local_tempfile())
  withr::local_preserve_seed()
  withr::local_pdf(NULL)
  problems <- lapply(stats::setNames(nm = names), function(name) {
    walk_problem(getExportedValue(package, name), forms_for(name), ctx)
  })
  list(problems = unlist(problems), count = length(names))
}
