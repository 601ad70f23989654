import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handiwork import InputError
from handiwork.sim.suites import ALL_TASKS, find_suite


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("Pick_Place", "pick-place-v3"),
        (" PUSH-V3\r\n", "push-v3"),
        ("push_v3", "push-v3"),
        ("mt10", "MT10"),
        ("MT-50", "MT50"),
        ("MT1:push", "push-v3"),
        ("ml1: Door_Open", "ML1:door-open-v3"),
        ("reach, push,", "reach-v3,push-v3"),
        ("reach;push", "reach-v3,push-v3"),
        (["reach", "PUSH"], "reach-v3,push-v3"),
    ],
)
def test_names_as_people_type_them(typed, name):
    assert find_suite(typed) == find_suite(name)
    assert find_suite(typed).name == name


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("pick-plase", "nearest names are pick-place-v3"),
        ("reach-v4", "nearest names are reach-v3"),
        ("MT100", "nearest names are MT10"),
        ("ML1:pushh", "nearest names are push-v3"),
        ("ML1", "needs its task"),
        ("push,Push-v3", "listed twice"),
        ("push,MT10", "give MT10 alone"),
        (" , ", "no task given"),
        (None, "name a task"),
    ],
)
def test_bad_names(typed, message):
    with pytest.raises(InputError, match=message):
        find_suite(typed)


@pytest.mark.parametrize("name", ["MT10", "push"])
def test_only_ml_suites_have_a_test_split(name):
    with pytest.raises(InputError, match="no test split"):
        find_suite(name, "test")


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(ALL_TASKS), st.integers(0, 30), st.characters(codec="ascii"))
def test_a_typo_never_gives_another_task(task, position, character):
    position %= len(task)
    try:
        suite = find_suite(task[:position] + character + task[position + 1 :])
    except InputError:
        return
    assert suite.tasks == (task,)
