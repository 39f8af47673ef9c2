"""Fused functions in torch."""
