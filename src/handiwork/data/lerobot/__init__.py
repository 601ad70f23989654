"""LeRobot datasets, version 3.0, through PyArrow and FFmpeg. This module names their parts."""

from handiwork.sim.suites import ALL_TASKS

VERSION = "v3.0"
FPS = 80  # Meta-World's control rate
ROBOT = "metaworld"

INFO_FILE = "meta/info.json"
TASKS_FILE = "meta/tasks.parquet"
NOTES_FILE = "meta/handiwork.json"  # ours, since LeRobot warns of unknown keys in its own
NOTES_KIND = "lerobot notes"
EPISODE_TABLES, DATA_TABLES = "meta/episodes/*/*.parquet", "data/*/*.parquet"
FILES = (INFO_FILE, TASKS_FILE, NOTES_FILE, EPISODE_TABLES, DATA_TABLES, "videos/**/*.mp4")
FOLDERS = ("data", "videos", "meta")

_NUMBERED = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA_PATH = f"data/{_NUMBERED}.parquet"
VIDEO_PATH = f"videos/{{video_key}}/{_NUMBERED}.mp4"

IMAGE, STATE = "observation.image", "observation.state"
# LeRobot's policies take every `observation.*` column as an input. The whole state has other
# names, so that none of them learns to need what its evaluation does not give.
WHOLE_STATE, NEXT_WHOLE_STATE = "environment_state", "next.environment_state"

# The order of `task_id` in lerobot/metaworld_mt50: alphabetical, but for the last two.
TASK_IDS = (*sorted(ALL_TASKS)[:-2], "window-open-v3", "window-close-v3")
