"""What a study freezes, and what has changed since."""
