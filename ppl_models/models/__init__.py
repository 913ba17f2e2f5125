"""The models. Each folder has what a user states, the parts that it is bound to, and a declaration for each backend."""
