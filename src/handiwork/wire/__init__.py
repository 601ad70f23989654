"""Messages and clients: the Kinitro agent protocol over Cap'n Proto, and WebSockets."""

MAX_MESSAGE_BYTES = 8 * 2**20  # a camera frame has 0.7 MiB
VALUE_KEY = "__value__"  # V2's name for a bare array
# A V2 evaluator's camera observation: the hand's state, and the stock corner frame flipped upright.
STATE_KEY, IMAGE_KEY = "observation.state", "observation.image"
IMAGE_SIZE = 480, 480
HAND_SIZE = 4  # the state beside a frame: the hand's position, and the gap between its fingers
