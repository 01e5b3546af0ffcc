"""The release's promises. These tests use public names alone, and allow additions and new wording."""
