from handiwork.progress import Progress


def test_plain_lines_are_spaced_and_leave_set_up_out_of_the_time_left(capsys, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    with Progress("Work") as bar:
        for clock[0], done in [(100, 0.1), (101, 0.11), (110, 0.2), (111, 0.21), (112, 1.0)]:
            bar.update(done, "note", {"push-v3": 0.5})
    assert capsys.readouterr().err.splitlines() == [
        "Work",
        "Work:  20%  note  1:20 left | push-v3 50%",
        "Work: 100%  note | push-v3 50%",
    ]
