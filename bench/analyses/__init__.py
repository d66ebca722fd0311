"""As a package, this folder's programs.py has a name of its own for mypy."""
