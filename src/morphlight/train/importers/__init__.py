"""Other makers' models: their files, and their conversion into a model that every command can use."""
