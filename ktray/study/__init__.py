"""A YAML file becomes `RunSpec`s. No Ray."""
