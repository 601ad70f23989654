"""Users' scenes with whole MJCF files, many objects, contacts and state."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import handiwork
from handiwork import InputError

EXAMPLES = Path(__file__).parents[2] / "examples"
STAGED = (EXAMPLES / "press_then_push.py").read_text()
WEIGHING = """
SCENE = '''
<body name="pan" pos="0.3 0.8 0.01"><geom type="box" size="0.05 0.05 0.01"/></body>
<body name="load"><freejoint/><geom size="0.02" pos="0 0 0.1" mass="0.5"/>
  <body name="foot"><geom type="box" size="0.03 0.03 0.02" mass="1.5"/></body>
</body>
<body name="third" pos="-0.3 0.8 0.05" euler="0 0 3.14159265"><geom size="0.01"/></body>
'''
OBJECTS = ["load", "pan", "third"]
CONTACTS = {"weight": ("load", "pan"), "fallen": ("load", "table")}
STATE = {"_total": 0, "mean": 5}

def start(rng):
    return {"load": (0.3, 0.8, 0.04)}

def update(frame):
    frame.state._total += frame.step
    frame.state.mean = frame.state._total / max(frame.step, 1)

def reward(frame):
    return frame.contacts.weight + 100 * frame.contacts.fallen

def success(frame):
    return frame.objects.third.x < 0
"""


@pytest.mark.parametrize("how", [{"sim": "native"}, {"sim": "stock"}, {"physics": "fast"}])
def test_contacts_steps_state_and_a_third_object_have_their_hand_worked_values(tmp_path, how):
    (file := tmp_path / "weigh.py").write_text(WEIGHING + "FAST_SUBSTEPS = 2")
    pool = handiwork.make(file, num_goals=1, max_episode_steps=30, **how)
    first = pool.reset()[0][0]
    np.testing.assert_allclose(first[39:], [-0.3, 0.8, 0.05, 0, 0, 0, 1, 5], atol=1e-6)
    for _ in range(30):
        obs, reward, _, _, info = pool.step(np.zeros((1, 4)))
    assert reward == pytest.approx(2 * 9.81, rel=0.01) and info["success"].all()
    assert info["final_obs"][0][-1] == 15.5 and obs[0, -1] == 5  # the mean of 1 to 30; a new start


def test_the_stages_count_only_in_their_order_and_snapshots_keep_them():
    task = EXAMPLES / "press_then_push.py"
    pool = handiwork.make(task, num_goals=1)
    expert, obs, pressed = handiwork.load("expert").on(pool), pool.reset()[0], []
    before = pool.snapshot()
    for _ in range(200):
        obs, *_, info = pool.step(expert.act(obs, task.name))
        pressed.append(obs[0, 39])
        if info["success"][0]:
            break
    assert info["success"][0] and pressed[0] == 0 and pressed == sorted(pressed)
    assert obs[0, 13] == pytest.approx(0.04, abs=0.002)  # the button has sprung back
    obs, gaps = pool.restore(before), []
    for _ in range(150):  # the expert is told that it has pressed, and so only pushes
        obs, *_, info = pool.step(expert.act(np.append(obs[0, :39], 1)[None], task.name))
        assert not info["success"][0]
        gaps.append(np.linalg.norm(obs[0, 4:6] - obs[0, 36:38]))
    assert min(gaps) < 0.04


@pytest.fixture
def box(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES / "box", tmp_path / "task" / "box")
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(EXAMPLES / "open_box.py", tmp_path / "task"))


def test_a_file_with_includes_classes_and_a_mesh_loads_from_any_folder(box):
    pool = handiwork.make(box, num_goals=1, sim="stock")
    pool.reset()
    for _ in range(10):
        obs = pool.step(np.zeros((1, 4)))[0]
    assert obs[0, [6, 13]] == pytest.approx([0.02, 0.05], abs=3e-3)  # the mesh rests on the table


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("box.xml", 'damping="5"', 'dampening="5"', r"box\.xml, line 12: .*dampening"),
        ("scene.xml", 'mesh="prize"', 'mesh="price"', r"scene\.xml.*price.*the names are prize"),
        ("scene.xml", "prize.obj", "gone.obj", r"scene\.xml.*gone\.obj"),
    ],
)
def test_a_fault_in_a_scene_names_its_own_file(box, file, old, new, message):
    path = box.parent / "box" / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        handiwork.make(box, num_goals=1)


@pytest.mark.parametrize("sim", ["native", "stock"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("global SEEN; SEEN = 1", "line 34: this keeps state in SEEN"),
        ("SEEN.append(1)", "line 34: this keeps state in SEEN"),
        ("reward.seen = 1", "line 34: this keeps state in reward"),
        ("frame.state.pressed = frame.objects.buton.z", "line 34: .*the names are block, button"),
        ("frame.state.presed = 1", "line 34: .*the names are pressed"),
    ],
)
def test_state_in_a_global_and_unknown_names_are_refused(tmp_path, sim, line, message):
    assert STAGED.splitlines()[33] == "        frame.state.pressed = 1"
    text = STAGED.replace("frame.state.pressed = 1", line).replace("> 0.012", "> -1")
    (file := tmp_path / "staged.py").write_text(text + "SEEN = []")
    with pytest.raises(InputError, match=rf"staged\.py, {message}"):
        handiwork.make(file, num_goals=1, sim=sim).reset()
