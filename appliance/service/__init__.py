"""Runs guidance between the drivers."""
