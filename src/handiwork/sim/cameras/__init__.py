"""Pictures of episodes. This module names the cameras, and loads no OpenGL."""

# Ours first, then those in Meta-World's scenes.
CAMERAS = (
    *("overview", "corner", "corner2", "corner3", "corner4"),
    *("topview", "behindGripper", "gripperPOV"),
)
