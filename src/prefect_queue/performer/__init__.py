"""Holding items: locks kept alive, and the Process Queue loop."""
