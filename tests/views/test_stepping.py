"""The stepping view's buttons move the run that it shows. No browser is needed for that."""

from pgaslab.views import stepping


def test_the_buttons_step_and_continue_a_run(labs):
    lab = labs(2, clean=True)
    code = "s = shmem.full(1, 1); shmem.barrier_all()\ns += 1; shmem.barrier_all()"
    future = lab.submit(code, step=True)
    view = future.show_buttons()
    seen = set()
    for barrier, button in ((1, stepping.STEP), (2, stepping.CONTINUE)):
        assert future.wait(60)
        frame = view._panels()[0][1]
        assert view.data["affinity"]["value"].tolist() == [barrier] * 2
        assert f"held after barrier {barrier}" in frame.summary
        assert [row.cells[:2] for row in frame.sheets[0].rows if row.lit] == [
            ("PEs 0, 1", str(barrier))
        ]
        seen.add(view._source.version())
        view._press(button)
    future.result(60)
    assert view._panels()[0][1].summary == "The run has ended."
    lab.run("s += 1")
    assert view.data["affinity"]["value"].tolist() == [2, 2]
    assert len(seen | {view._source.version()}) == 3
