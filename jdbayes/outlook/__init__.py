"""What a process does in the long run: where it settles, and when it leaves.

Functions take a source of processes and draws (..., parameter), and give a value for each draw.
"""
