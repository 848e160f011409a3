"""What users ask for: each job picks the training videos, runs the stages and writes its results."""
