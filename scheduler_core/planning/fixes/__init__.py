"""The smallest changes that make a pod fit, each proven by asking the question again."""
