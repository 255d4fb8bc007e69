"""A module for each question, named after its folder in `scheduler_core.planning`.

It turns the result into text, and defines `command`, a `QuestionCommand`.
"""
