"""Merge one camera's neighbouring instants into each of its pictures, along their motion."""
