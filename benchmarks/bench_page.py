"""The HTML page and the command line's fit, end to end."""

import atexit
import pickle
import shutil
import tempfile
from functools import partial
from pathlib import Path

from harness import Contest, Job, command

import semopy_dsem as dsem


def model_and_data(variables, rows, seed):
    text = "\n".join(f"y{i} ~ {{0}}y{(i + 1) % variables} + {{1}}L1(y{i})" for i in range(variables))
    return text.format("", ""), dsem.simulate(text.format("0.3*", "0.4*"), rows, seed=seed)


def page(variables, rows, seed):
    text, frame = model_and_data(variables, rows, seed)
    return Contest(dsem.Model(text).fit(frame).to_html)


def diary_page(seed):
    names = [f"y{i}" for i in range(6)]
    within = [f"{name} ~ 0.3*L1({name}) + 0.1*L1({names[i - 1]})" for i, name in enumerate(names)]
    truth = "\n".join(["level: 1", *within, "level: 2", *(f"{name} ~~ 1*{name}" for name in names)])
    frame = dsem.simulate(truth, 6, units=125, days=40, missing_rate=0.28, seed=seed).reset_index()
    everything = " + ".join(names)
    model = dsem.Model(f"{everything} ~ L1({everything}); {everything} ~~ {everything}")
    result = model.fit(frame, unit="unit", day="day", time="time")
    return Contest(lambda: pickle.loads(pickle.dumps(result)).to_html())  # a copy has nothing cached


def program(variables, rows, with_page, seed):
    text, frame = model_and_data(variables, rows, seed)
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    frame.to_csv(folder / "data.csv", index=False)
    output = ("--report", folder / "page.html") if with_page else ("--output", folder / "estimates.csv")
    return Contest(partial(command, "fit", text, folder / "data.csv", *output))


def jobs():
    yield Job("HTML page of a diary fit", "6 variables, 125 people, 40 days, 6 prompts", diary_page, most_seconds=4)
    for variables, rows in ((2, 100), (5, 2_000), (20, 20_000)):
        size = f"{variables} variables, {rows:,} rows"
        yield Job("HTML page of a fit", size, partial(page, variables, rows))
        yield Job("Command line: fit to CSV", size, partial(program, variables, rows, False))
        yield Job("Command line: fit with --report", size, partial(program, variables, rows, True))
