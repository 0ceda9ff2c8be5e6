"""Sparse Hessians: their pattern, their entries from a few products, and their factors."""
