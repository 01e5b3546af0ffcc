"""Statistics over a study's runs. This package does no input or output."""
