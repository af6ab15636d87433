"""The queue of doubtful texts, and teachers' grades."""
