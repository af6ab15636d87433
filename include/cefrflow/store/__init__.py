"""Delta tables on disk or S3, their formats and their migrations. docs/architecture.md describes them."""
