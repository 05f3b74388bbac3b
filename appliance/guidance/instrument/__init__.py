"""Finds and follows a rod-shaped instrument (Linguraru 2007, and a model-fitting default)."""
