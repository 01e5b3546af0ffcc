"""The built-in agents themselves. They run inside the sandbox, on the standard library alone."""
