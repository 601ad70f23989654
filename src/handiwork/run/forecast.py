"""Noticing early that a run will take more than a day."""

DAY = 24 * 3600.0
_FIRST_STRETCH = 15.0  # seconds


class Forecast:
    """Measures ever longer stretches, since a learner may begin with fast steps at random."""

    def __init__(self) -> None:
        self._began: tuple[float, float] | None = None
        self._stretch, self._warned = _FIRST_STRETCH, False

    def warning(self, seconds: float, progress: float) -> str | None:
        """Call this after each round. The first round, which compiles, is left out."""
        since, then = self._began = self._began or (seconds, progress)
        if self._warned or seconds - since < self._stretch or progress <= then:
            return None
        self._began, self._stretch = (seconds, progress), min(2 * self._stretch, 600.0)
        if (left := (seconds - since) * (1.0 - progress) / (progress - then)) <= DAY:
            return None
        self._warned = True
        return (
            f"At this speed the run needs about {left / 3600:,.0f} more hours. Ctrl-C saves it, "
            "and --resume goes on; --steps or --minutes gives a smaller budget"
        )
