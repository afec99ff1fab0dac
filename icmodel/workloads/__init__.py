"""Data-parallel scaling, transformers, training and inference."""
