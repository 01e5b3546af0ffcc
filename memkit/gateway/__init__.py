"""The one way out of a session: it forwards model calls, adds the key, and logs what the model was sent."""
