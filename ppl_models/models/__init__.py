"""The models: a spec each, and one declaration for each backend."""
