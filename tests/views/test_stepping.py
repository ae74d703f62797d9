"""The stepping view's buttons move the run that it shows. No browser is needed for that."""

from pgaslab.views import stepping


def test_the_buttons_step_and_continue_a_run(labs, monkeypatch):
    views, show = [], stepping.show
    monkeypatch.setattr(stepping, "show", lambda *how: views.append(show(*how)))
    future = labs(2).submit("shmem.barrier_all()\nshmem.barrier_all()", step=True)
    future.show_buttons()
    (view,) = views
    seen = set()
    for barrier, button in ((1, stepping.STEP), (2, stepping.CONTINUE)):
        assert future.wait(60)
        ((_, frame),) = view._panels()
        assert f"held after barrier {barrier}" in frame.summary
        assert [row.cells[:2] for row in frame.sheets[0].rows if row.lit] == [
            ("PEs 0, 1", str(barrier))
        ]
        seen.add(view._source.version())
        view._press(button)
    future.result(60)
    assert view._panels()[0][1].summary == "The run has ended."
    assert len(seen | {view._source.version()}) == 3
