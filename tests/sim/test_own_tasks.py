import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from toys import TINY, train

import handiwork
from handiwork import InputError
from handiwork.cli import main

STACK = Path(__file__).parents[2] / "examples" / "stack.py"
BUTTON = '''import math
from handiwork.tasks import distance

SCENE = """
<body name="base" pos="0 0.7 0">
  <body name="key" pos="0 0 0.08">
    <joint name="travel" type="slide" axis="0 0 -1" range="0 0.04" stiffness="20" damping="2"/>
    <geom type="cylinder" size="0.07 0.01" mass="0.01"/>
  </body>
</body>
""".replace("base", "stand")
OBJECTS, JOINT = "key", "travel"

def start(rng):
    return {"stand": (rng.uniform(-0.02, 0.02), 0.6, 0), "travel": 0.0}

def closeness(frame):
    return math.exp(-distance(frame.tcp, frame.obj))

def reward(frame):
    return closeness(frame) + 100 * frame.joint

def success(frame):
    return frame.joint > 0.03
'''


def stacking(obs, state):
    """A script for the example, on one observation."""
    tip, red, green = obs[:3] - (0, 0, 0.03), obs[4:7], obs[11:14]
    stages = [(red, 0.08, -1), (red, 0.005, -1), (red, 0.005, 1), (green, 0.09, 1)]
    place, above, grip = [*stages, (green, 0.04, 1), (green, 0.05, -1)][min(state // 25, 5)]
    return np.append(np.clip(15 * (np.add(place, (0, 0, above)) - tip), -1, 1), grip)


def test_the_example_can_be_stacked_and_its_compiled_code_equals_its_python():
    records = []
    for sim in "native", "stock":
        pool = handiwork.make(STACK, num_goals=2, sim=sim)
        obs, record = pool.reset()[0], []
        assert pool.tasks == ("stack.py",)
        np.testing.assert_allclose(obs[0, -3:], obs[0, 11:14] + (0, 0, 0.04))
        for step in range(160):
            obs, reward, *_, info = pool.step([stacking(obs[0], step)])
            record.append([*obs[0], *reward, *info["grasp_success"], *info["success"]])
        records.append(np.array(record))
    np.testing.assert_allclose(*records, rtol=0, atol=1e-9)
    assert records[0][-1, -3:].tolist() == [10, 0, 1] and not records[0][:125, -1].any()
    assert records[0][:, -2].any()


@pytest.fixture
def button(tmp_path):
    (tmp_path / "my tasks").mkdir()
    file = tmp_path / "my tasks" / "button.py"
    file.write_bytes(("\ufeff" + BUTTON).replace("\n", "\r\n").encode())
    return file


def test_fixtures_joints_and_lists_work_and_an_edit_is_seen(button):
    pool = handiwork.make(f"reach, {button}", 2, num_goals=2, goal_order="fixed")
    obs, _ = pool.reset()
    assert pool.tasks == ("reach-v3", "button.py") and obs[2, 4] != obs[3, 4]
    rollouts = pool.rollout(np.tile([0, 0, -1, 1], (1, 40, 1)), 3)
    assert rollouts.successes[0, -1] and not rollouts.successes[0, 0]
    assert pool.segment_names("button.py")[-1] == "key"
    button.write_text(BUTTON.replace("closeness(frame) +", "-7 +"))
    edited = handiwork.make(button, num_goals=1)
    edited.reset()
    assert edited.step(np.zeros((1, 4)))[1] == pytest.approx(-7, abs=0.6)
    button.write_text(BUTTON.replace("<geom ", '<joint type="hinge" damping="2"/><geom '))
    with pytest.raises(InputError, match="of another scene"):
        handiwork.make(button, num_goals=1).restore(edited.snapshot())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("math.exp(", "math.exp((", r"line 18: SyntaxError"),
        ("import math", "import maths", "line 1: ModuleNotFoundError"),
        ("frame.tcp", "frame.tip", "line 18: .*tip"),
        ("math.exp(", "math.fsum([1]) * math.exp(", "line 18: this does not compile.*fsum"),
        ("frame.joint > 0.03", "str.isdigit(repr(frame))", "line 24: this does not compile"),
        ("return closeness(frame) + 100", "return math.nan", "line 20: reward must give a finite"),
        ("rng.uniform", "rng.unifrom", "line 15: AttributeError"),
        ('{"stand"', '{"stnad"', "line 14: start names 'stnad'; the names are goal, stand, key"),
        (", 0.6, 0)", ", 0.6)", "line 14: start must give stand 3 numbers"),
        ('type="cylinder"', 'kind="cylinder"', "line 8: .*kind"),
        ('"key", "travel"', '"parameter", "travel"', "line 12: the scene has no 'parameter'"),
        ('"stand")', '"hand")', "line 4: beside the arm.*hand"),
        ("def success", "def solved", "must define success"),
    ],
)
def test_a_fault_is_shown_at_its_own_line(tmp_path, old, new, message):
    assert old in BUTTON
    (tmp_path / "broken.py").write_text(BUTTON.replace(old, new))
    with pytest.raises(InputError, match=rf"broken\.py.*{message}") as caught:
        handiwork.make(tmp_path / "broken.py", num_goals=1)
    assert "\n" not in str(caught.value)


FAULTY = (
    BUTTON[: BUTTON.index("def reward")]
    + """def reward(frame):
    if frame.grip == 1:
        return math.nan
    if frame.grip == 2:
        raise ValueError("too tight")
    if frame.grip != 3:
        return (1.0, 2.0)[int(frame.grip == 4) * 2] + min(1 / (frame.grip - 5), 0)

def success(frame):
    if frame.grip == 6:
        return math.nan
    assert frame.grip != 7
    if frame.grip != 8:
        return 0.0
"""
)
FAULTS = {
    1: "line 20: reward must give a finite number, not nan",
    2: r"line 24: ValueError: too tight \(in reward\)",
    3: "line 20: reward must give a finite number, not None",
    4: r"line 26: IndexError.*\(in reward\)",
    5: r"line 26: ZeroDivisionError.*\(in reward\)",
    6: "line 28: success must give true or false, not nan",
    7: r"line 31: AssertionError.*\(in success\)",
    8: "line 28: success must give true or false, not None",
}


@pytest.mark.parametrize(("sim", "envs", "grips"), [("native", 3, FAULTS), ("stock", 1, (2, 6))])
def test_a_reward_that_fails_later_is_named_and_the_step_undone(button, capfd, sim, envs, grips):
    button.write_text(FAULTY)
    pool = handiwork.make(button, envs, num_goals=1, threads=2, sim=sim, progress=False)
    pool.reset()
    saved, actions = pool.snapshot(), np.zeros((envs, 4))
    expected = pool.step(actions)[0]
    pool.restore(saved)
    for grip in grips:
        actions[-1, 3] = grip
        with pytest.raises(InputError, match=rf"button\.py, {FAULTS[grip]}"):
            pool.step(actions)
        if sim == "native":
            with pytest.raises(InputError, match=FAULTS[grip]):
                pool.rollout(actions[None])
    np.testing.assert_array_equal(pool.step(0 * actions)[0], expected)
    assert capfd.readouterr() == ("", "")


def test_a_pool_keeps_the_file_as_it_was_when_made(button):
    pool = handiwork.make(button, num_goals=1, sim="stock")
    button.write_text("edited, and not yet Python")
    pool.reset()
    assert pool.step(np.zeros((1, 4)))[1] > 0 and pool.segment_names()[-1] == "key"


def test_every_command_takes_it(button, tmp_path, capsys, monkeypatch):
    def run(line, status=0):
        assert main([str(button) if word == "TASK" else word for word in line.split()]) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    train("run", TINY["ppo"], task=f"reach,{button}")
    short = "--task TASK --model-path run --max-steps 6"
    scored = json.loads(run(f"eval {short} --episodes 2 --json --vary mass=1:2").out)
    assert scored["tasks"]["button.py"]["mean_return"] > 4
    run(f"demos {short} --episodes 2 --out demos --format minari")
    run("train bc --task TASK --demos demos --keep-failed --steps 1 --no-score --no-tensorboard")
    run(f"video {short} --size 32 --out a.gif")
    run("export --model-path run --task TASK --out a.onnx")
    monkeypatch.setattr("handiwork.videos.renderer.MAX_FRAMES", 2)  # of each of a report's clips
    run("report run --out a.html")
    assert handiwork.RLAgent(model_path="run", task="button.py").act(np.zeros(39)).shape == (4,)
    shutil.copy(button, "button.py")  # a policy's file never says what is to run
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HANDIWORK_CACHE", "a stranger's")
        assert "give --task with the file's path" in run("eval --model-path run", 2).err
    assert "button.py" in run("eval --model-path run --episodes 1 --max-steps 2").out
    assert "no task's file at gone.py" in run("eval --task gone.py --model-path run", 2).err


def test_a_sweep_sends_the_file_along(button, tmp_path):
    flags = "--seeds 1 --steps 1 --num-goals 2 --no-score --envs-per-task 2 --hidden-sizes 8"
    places = "--task", str(button), "--run-dir", str(tmp_path / "s")
    assert main(["sweep", "ppo", *places, *flags.split()]) == 0
    (result,) = (tmp_path / "s").glob("button.py-seed1-*/result.json")
    assert json.loads(result.read_text())["task"] == button.name
