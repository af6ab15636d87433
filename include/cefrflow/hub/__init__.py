"""The Hugging Face Hub: the one client, with its retries, and the files of a model."""
