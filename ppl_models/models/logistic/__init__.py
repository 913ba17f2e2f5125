"""The logistic go/no-go risk model."""
