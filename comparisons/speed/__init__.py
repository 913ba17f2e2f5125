"""The speed of ppl-models beside tuned peers, measured in one run."""
