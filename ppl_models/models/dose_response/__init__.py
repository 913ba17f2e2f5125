"""The dose-response model, whose curve is the sigmoid Emax or any other shape."""
