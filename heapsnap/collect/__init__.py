"""Reads the state that recorded processes keep: state files in, a Profile out."""
