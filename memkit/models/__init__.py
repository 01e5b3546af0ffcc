"""The types that cross packages. They hold data, and do no I/O."""
