"""A UR5 with a gripper, and three scenes whose tasks take many stages."""
