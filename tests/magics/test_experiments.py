"""`%%spmd --vary`, and the `%pgas` commands that measure, in a real kernel."""

import time

import pytest

pytestmark = pytest.mark.slow


def texts(shown):
    return [each["text/plain"] for each in shown.displays if "text/plain" in each]


def test_a_varied_cell_is_drawn_before_its_first_sample_and_after_its_last(kernel):
    kernel.run("scale = 8")
    shown = kernel.run(
        "%%spmd --vary n=1K..2K k=1,8 --repeats 2 --bytes scale * n --push scale --out e "
        "--setup 'x = np.ones(n)' --label sums\nassert (n, k) != (2048, 8)\nx.sum()"
    )
    assert shown.ok and "0 of 8 samples" in texts(shown)[0]
    assert texts(shown)[-1].startswith("Rate against n: sums. Medians of 2 repeats")
    assert "line 2" in shown.text and "This was at n=2048, k=8" in shown.text
    assert (
        kernel.value("e.summary()[['n', 'k']].values.tolist()")
        == "[[1024, 1], [1024, 8], [2048, 1]]"
    )
    assert "NameError" in kernel.run("%%spmd --vary n=1 --out e\nmissing").error
    assert kernel.value("len(e.data)") == "6"


def test_an_interrupt_stops_the_notebook_and_keeps_the_samples(kernel):
    kernel.send("%%spmd --vary n=0,60 --out cut\nopen(f'at{n}', 'w').close(); time.sleep(n)")
    while not (kernel.folder / "at60").exists():
        time.sleep(0.02)
    kernel.manager.interrupt_kernel()
    assert "KeyboardInterrupt" in kernel.read().error
    assert (
        kernel.value("cut.data['n'].tolist(), cut.notes")
        == "([0], ['Interrupted after 1 of 18 samples.'])"
    )
    shown = kernel.run("import pgaslab; pgaslab.current().debug(0, commands='n')")
    assert shown.text.endswith("\n60\n")


def test_each_measurement_stays_in_its_own_cell(kernel):
    kernel.run("%pgas bandwidth --sizes 8,16 --ops put --repeats 2 --label one --out one")
    second = texts(kernel.run("%pgas bandwidth --sizes 64 --ops get --repeats 2 --out two"))
    assert "get" in second[-1] and not any("one" in text or "put" in text for text in second)
    assert kernel.value("one.label, set(two.data['bytes'])") == "('one', {64})"
    assert "Latency" in "".join(texts(kernel.run("%pgas pairs --size 1K --pes 0,1 --repeats 1")))
    shown = kernel.run("%pgas roofline --size 1M --pes 1 --repeats 1 --out roof")
    assert "On 1 PE: at best" in texts(shown)[-1] and kernel.value("len(roof.data)") == "6"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--repeats 3", "Add --vary"),
        ("--vary n=1 --check", "--check cannot go with --vary"),
        ("--vary n=1 --step", "--step cannot go with --vary"),
        ("--vary n", "words such as n=1K..1M"),
    ],
)
def test_flags_that_would_be_ignored_are_refused(kernel, line, words):
    shown = kernel.run(f"%%spmd {line}\npass")
    assert not shown.ok and words in shown.text + (shown.error or "")
