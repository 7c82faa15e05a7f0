"""The result folder: schemas, reading, writing."""
