"""Policies for the UR5 scenes: a master that chooses among skills, scripted or cloned."""
