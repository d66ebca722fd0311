.onLoad <- function(libname, pkgname) {
  ffi_set_namespace(topenv())
  the$standard <- mget(names(slice_rules), asNamespace("stats"), inherits = TRUE)
}

.onAttach <- function(libname, pkgname) {
  attached <- as.environment(paste0("package:", pkgname))
  share_masks(attached)
  # The masks change nothing for other data, so library() need not list them.
  attached$.conflicts.OK <- TRUE
}

.onUnload <- function(libpath) {
  Map(forget_hook, names(registrations()), registrations())
}

define_distributions(topenv())
make_masks(topenv())

# This runs at the end of loading, after S4 has set up our generics and methods.
methods::setLoadActions(function(namespace) {
  for (name in names(mask_arguments)) {
    if (isS4(namespace[[name]])) {
      namespace[[name]] <- looking_first(namespace[[name]])
    }
  }
  Map(when_loaded, names(registrations()), registrations())
})
