"""From camera images to what the networks see."""
