"""Blind review: what a reviewer is shown, and the labels that they give."""
