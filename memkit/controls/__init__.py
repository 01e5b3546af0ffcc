"""Controls: situations in which memory should be declined, doubted or ignored."""
