"""What follows from predictions: scores, suggestions, and whether a model should replace another."""
