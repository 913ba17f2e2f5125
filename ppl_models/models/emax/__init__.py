"""The sigmoid Emax dose-response model."""
