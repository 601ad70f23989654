"""Demonstrations: recorded episodes, their folder, and Minari's and LeRobot's datasets."""
