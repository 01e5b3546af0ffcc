"""Programs that run outside memkit's own process. None of them imports memkit."""
