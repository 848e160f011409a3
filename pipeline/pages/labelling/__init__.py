"""The labelling page: what it knows of the pile, what it offers, and the server that shows it."""
