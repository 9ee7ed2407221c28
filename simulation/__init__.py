"""Flights over a made-up park whose truth is known."""
