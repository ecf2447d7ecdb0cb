"""Extensions of the import system."""
