"""What a pipeline has read and computed, in Delta tables on disk or S3. docs/architecture.md gives the format."""
