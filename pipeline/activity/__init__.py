"""Where and when something happens before a fixed camera."""
