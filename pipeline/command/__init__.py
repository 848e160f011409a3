"""The `video-rtm` command, and what the Luigi tasks share with it."""
