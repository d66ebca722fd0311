# Runs the blocks of mx.nd.map.blocks() on mirai's daemons.

# How many blocks are in flight for each daemon. Several keep it busy, and the limit bounds how many
# results wait.
blocks_ahead <- 3

daemon_limits <- function(retries, patience, compute, call) {
  if (!is.numeric(patience) || length(patience) != 1 || !isTRUE(patience >= 0)) {
    abort("argument", "`.patience` must be a number of seconds.", ".patience", call)
  }
  retries <- as_whole(retries, ".retries", 0, 100, call)
  list(retries = retries, patience = patience, compute = compute)
}

has_daemons <- function(compute, call) {
  named <- is.character(compute) && length(compute) == 1 && isTRUE(nzchar(compute, keepNA = TRUE))
  found <- (named || is.null(compute)) && isNamespaceLoaded("mirai") && mirai::daemons_set(compute)
  if (!found && !is.null(compute)) {
    abort("argument", "`.compute` must name a profile that has daemons.", ".compute", call)
  }
  found
}

# Returns two functions. `outcome(k)` waits for block `k`, and must be called in order. `close()`
# cancels the rest.
daemon_runner <- function(job, task, count, limits, show_progress) {
  job <- serialize(job, NULL, xdr = FALSE)
  caller <- describe_caller()
  state <- list2env(list(flying = list(), sent = 0, remote = character()))

  send <- function(k) {
    # Both travel as bytes, since they cannot be read back until mxnd is loaded.
    parcel <- list(job = job, task = serialize(task(k), NULL, xdr = FALSE), caller = caller)
    parcel$caller$daemons <- max(state$daemons - length(state$remote), 1)
    state$flying[[as.character(k)]] <- mirai::mirai(
      {
        library("mxnd", lib.loc = c(.libPaths(), parcel$caller$library))
        asNamespace("mxnd")$run_on_daemon(parcel)
      },
      .args = list(parcel = parcel),
      .compute = limits$compute
    )
  }

  # What came back for block `k`, or NULL if there have been no daemons for too long.
  reply <- function(k) {
    pause <- 0.001
    last_seen <- Sys.time()
    repeat {
      state$daemons <- or_else(mirai::info(limits$compute)[["connections"]], 0)
      while (state$sent < min(count, k - 1 + blocks_ahead * max(state$daemons, 1))) {
        state$sent <- state$sent + 1
        send(state$sent)
      }
      flying <- state$flying[[as.character(k)]]
      if (!mirai::unresolved(flying)) {
        state$flying[[as.character(k)]] <- NULL
        return(flying$data)
      }
      if (state$daemons > 0) {
        last_seen <- Sys.time()
      } else if (difftime(Sys.time(), last_seen, units = "secs") > limits$patience) {
        return(NULL)
      }
      show_progress(k - 1)
      Sys.sleep(pause)
      pause <- min(pause * 1.2, 0.05)
    }
  }

  outcome <- function(k) {
    got <- reply(k)
    for (retry in seq_len(limits$retries)) {
      if (!is_death(got)) {
        break
      }
      send(k)
      got <- reply(k)
    }
    if (is.null(got) || mirai::is_error_value(got)) {
      return(list(error = simpleError(daemon_fault(got, limits))))
    }
    state$remote <- union(state$remote, got$remote)
    unserialize(got$outcome)
  }

  list(outcome = outcome, close = function() lapply(state$flying, mirai::stop_mirai))
}

is_death <- function(reply) {
  connection_reset <- 19L
  mirai::is_error_value(reply) && is.integer(reply) && reply == connection_reset
}

daemon_fault <- function(reply, limits) {
  if (is.null(reply)) {
    sprintf("No daemon has been connected for %s s; see `.patience`.", format(limits$patience))
  } else if (is_death(reply)) {
    sprintf("Its daemon died each time that it was run, which was %d in all.", limits$retries + 1)
  } else if (mirai::is_mirai_error(reply)) {
    paste("Its daemon could not start on it:", conditionMessage(reply))
  } else {
    "It was interrupted or cancelled on its daemon."
  }
}

describe_caller <- function() {
  places <- file.path(tempdir(check = TRUE), "mxnd-daemons")
  dir.create(places, showWarnings = FALSE)
  list(
    node = Sys.info()[["nodename"]],
    places = places,
    library = dirname(getNamespaceInfo("mxnd", "path")),
    ctx = mx.ctx.default(),
    options = options()[startsWith(names(options()), "mxnd.")]
  )
}

run_on_daemon <- function(parcel) {
  caller <- parcel$caller
  node <- Sys.info()[["nodename"]]
  local <- node == caller$node && dir.exists(caller$places)
  given <- caller$options[!names(caller$options) %in% names(options())]
  if (local) {
    ffi_share_machine(daemon_place(caller$places), as.integer(caller$daemons))
    given <- shared_options(given, caller$daemons)
  } else {
    given[c("mxnd.threads", "mxnd.gpu.memory", "mxnd.simd", "mxnd.xgboost.library")] <- NULL
  }
  old <- list(options = options(given), ctx = mx.ctx.default())
  on.exit({
    options(old$options)
    ffi_share_machine(0L, 1L)
    mx.ctx.default(old$ctx)
  })
  mx.ctx.default(caller$ctx)
  outcome <- run_block(unserialize(parcel$job), unserialize(parcel$task))
  list(
    outcome = serialize(outcome, NULL, xdr = FALSE),
    remote = if (!local) paste(node, Sys.getpid())
  )
}

# This daemon's number from 0 among those on the caller's machine. Making a folder is atomic, so no
# two get the same, and none has to wait for the others.
daemon_place <- function(places) {
  if (!identical(the$place$among, places)) {
    number <- length(dir(places))
    claim <- function() file.path(places, number)
    while (!dir.create(claim(), showWarnings = FALSE) && dir.exists(claim())) {
      number <- number + 1L
    }
    the$place <- list(among = places, number = number)
  }
  the$place$number
}

shared_options <- function(options, daemons) {
  if (!is.null(options$mxnd.threads)) {
    options$mxnd.threads <- max(options$mxnd.threads %/% daemons, 1)
  }
  if (!is.null(options$mxnd.gpu.memory)) {
    options$mxnd.gpu.memory <- options$mxnd.gpu.memory / ceiling(daemons / max(mx.gpu.count(), 1))
  }
  options
}
