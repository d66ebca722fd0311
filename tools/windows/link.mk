# What R adds to a package's Makevars.win in order to link its library.

$(SHLIB): entrypoint.o
	$(CC) -shared -s -static-libgcc -o $@ mxnd-win.def entrypoint.o $(PKG_LIBS) -L. -lR
