"""What a user asks for: plans, workers and the report."""
