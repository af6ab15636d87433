"""The learners' answers: reading them in, their identity and edits, and what is true of them under any model."""
