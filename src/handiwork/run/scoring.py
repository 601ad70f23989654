"""The figures that a run ends with."""

from functools import partial
from typing import Any, TypedDict

from handiwork.evaluation.scores import Evaluation, without_episodes
from handiwork.learn.algorithm import AlgoConfig
from handiwork.policy.interface import Policy
from handiwork.run.evaluation import evaluate
from handiwork.run.settings import RunSettings
from handiwork.sim.suites import OFFICIAL_GOALS, Suite

UNSEEN_GOAL_SEED = 1_000_003  # unusual, so that no demonstration or starting policy has met it
_CAMERA_EPISODES = 5  # per task in each figure, as a stock frame takes a tenth of a second


class Scores(TypedDict, total=False):
    score: Evaluation  # on the run's goal seed, under `RunSettings.scored_vary`
    usual_physics: Evaluation  # the same without that variation
    unseen: Evaluation  # as `score`, on goals that it never met
    held_out: Evaluation  # in place of that, on an ML suite


def final_scores(
    policy: Policy, suite: Suite, run: RunSettings, config: AlgoConfig, progress: bool
) -> Scores:
    assert run.num_goals and run.tremble is not None

    def played(**settings: Any) -> Evaluation:
        return without_episodes(evaluate(policy, suite.name, progress=progress, **settings))

    play = partial(played, goal_seed=run.goal_seed, tremble=run.tremble, vary=run.scored_vary)
    play = partial(play, threads=run.threads)
    episodes = _CAMERA_EPISODES if policy.frames else config.scored_episodes(suite)
    training = partial(play, split="train", episodes=episodes)
    scores = Scores(score=training(**run.scored_goals))
    if run.scored_vary:
        scores["usual_physics"] = training(vary=(), **run.scored_goals)
    # Outside Meta-World every training episode has a new start, and only demonstrations repeat.
    fresh = not suite.spec.fixed_goals and not policy.taught
    few = suite.spec.fixed_goals and run.num_goals < (episodes or OFFICIAL_GOALS)
    few &= not run.fixed_goal
    for score in scores["score"], scores.get("usual_physics", scores["score"]):
        score["goals"] = "unseen" if fresh else "training and unseen" if few else "training"
    if suite.hides_goal:
        scores["held_out"] = play(split="test")
    elif not fresh:
        seed = UNSEEN_GOAL_SEED + (run.goal_seed == UNSEEN_GOAL_SEED)
        scores["unseen"] = training(goal_seed=seed, sim="native")
        scores["unseen"]["goals"] = "unseen"
    return scores
