"""What people really paste: any prefix, any noise, parts of tracebacks, and words."""

import csv
import io
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rlmatrix.investigate.triage.summary import Triage
from rlmatrix.report import terminal
from support.project import ROOT

HERE = Path(__file__).parent
# Parts of the names of the reports in which no log shows the failure.
ONLY_TOLD = ("in-words", "inline", "title", "before-noun", "system-info", "denied", "unrelated")


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def triage(text):
    return Triage.of(io.BytesIO(text.encode()), []).as_json()


def verdict(text):
    found = triage(text)
    return found["outcome"], found["signature"]


def traceback(message, *functions, path="/srv/train.py"):
    frames = (
        f'  File "{path}", line 9, in {each}\n    work()\n' for each in functions or ["<module>"]
    )
    return f"Traceback (most recent call last):\n{''.join(frames)}{message}\n"


@pytest.mark.parametrize("row", table(HERE / "logs/expected.tsv"), ids=lambda row: row["file"])
def test_logs(row):
    path = HERE / "logs" / row["file"]
    made = path.suffix == ".py" and subprocess.check_output([sys.executable, path], text=True)
    assert triage(made or path.read_text())["outcome"] == row["right"]


@pytest.mark.parametrize("row", table(HERE / "reports/expected.tsv"), ids=lambda row: row["file"])
def test_reports(row):
    read = Triage.of(io.BytesIO((HERE / "reports" / row["file"]).read_bytes()), [])
    found, said = read.as_json(), terminal.render(read.blocks())
    assert found["outcome"] in row["outcome"].split(",")
    for axis in (each for each in ("torch", "torchrl", "tensordict", "python") if row[each]):
        assert ",".join(each[axis] for each in found["stacks"] if each[axis]) == row[axis]
    assert row["signature_has"] in found["signature"] and row["says"] in said
    assert not row["never_says"] or row["never_says"] not in said
    is_told = any(part in row["file"] for part in ONLY_TOLD)
    assert found["told"] == ("told by the author" in said) == is_told


LOGS = {
    path.name: path.read_text()
    for path in [
        *sorted((HERE.parent / "outcome/logs").glob("*.log")),
        *sorted(HERE.glob("logs/*.log")),
    ]
}
PARTS = [
    lambda n: f"2025-03-01T23:59:{n % 60:02}.{n * 37:07}Z ",
    lambda n: f"{'Tue, 14' if n < 5 else 'Wed, 15'} May 2024 09:21:{n % 60:02} GMT ",
    lambda n: f"May  4 10:00:{n % 60:02} node-a train[4242]: ",
    lambda n: f"[{n * 7.77:8.3f}] ",
    lambda n: f"#12 {n * 0.7:.3f} ",
    lambda n: f"{n * 1.3:.1f}s\t{n + 7}\t",
    lambda n: f"{1715678467000 + n * 13} ecs/train/{n * 2654435761 % 2**32:08x} ",
    lambda n: f"{n + 95:4} | ",
    *(
        lambda _, text=text: text
        for text in (
            *("gpu-box: ", "trainer:", "[rank3]: ", "(Rollout pid=512, ip=10.0.0.7) ", "E       "),
            *("> ", "learner-1  | ", "build\tRun the tests\t", "[pod/ppo-7d9f/main] ", "│ ", "0: "),
        )
    ),
]
NOISE = [
    "iteration {n} frames {n}00 return 0.{n}\n",
    " 42%|████      | {n}/900 [00:07<00:10,  5.61it/s]\n",
    "run_name: retry-after-oom-kill-{n}\nnotes: segmentation fault study\n",
    "tests/test_cuda.py::test_out_of_memory[{n}] PASSED\n",
    "WARNING:root:RuntimeError: CUDA out of memory. Trying {n}\n",
    "TDError: 0.{n}\n",
    "WARNING:root:upload failed\n" + traceback("OSError: [Errno 24] Too many open files", "flush"),
    traceback("ModuleNotFoundError: No module named 'apex'") + "step {n}: using Adam\n",
]


def prefixed(text, chance):
    parts = chance.sample(PARTS, chance.choice([1, 1, 2]))
    lines = enumerate(text.splitlines())
    return "".join(f"{''.join(part(n) for part in parts)}{line}\n" for n, line in lines)


@pytest.mark.parametrize("name", [each for each in LOGS if each != "ctrl-c-event-wait.log"])
def test_no_prefix_changes_a_verdict(name):
    chance, plain = random.Random(name), verdict(LOGS[name])
    for _ in range(12):
        text = prefixed(LOGS[name], chance)
        assert verdict(text) == plain, text


@pytest.mark.parametrize("name", LOGS)
def test_no_noise_before_a_log_changes_its_verdict(name):
    chance, plain = random.Random(name), verdict(LOGS[name])
    for _ in range(5):
        noise = "".join(chance.choice(NOISE).format(n=n) for n in range(chance.randrange(1, 30)))
        text = f"{noise}step 1000: resuming\n{LOGS[name]}"
        assert verdict(text) == plain, text


@pytest.mark.parametrize("after", [0, 100_000])
def test_the_last_failure_wins_over_any_number_of_different_handled_ones(after):
    chance = random.Random(0)
    names = ("".join(chance.choices("abcdefgh", k=9)) for _ in range(20_000))
    handled = "".join(f"{traceback(f'KeyError: {each}', each)}step 1\n" for each in names)
    last = traceback("RuntimeError: CUDA error: misaligned address", "<module>", "update")
    found = verdict(handled + last + "closing a file\n" * after)
    assert found == ("cuda-error", "illegal memory access <- train.update")


@pytest.mark.parametrize(
    ("outcome", "line"),
    [
        ("segfault", "zsh: segmentation fault (core dumped)  python train.py"),
        ("segfault", "[1]    4242 segmentation fault  python train.py"),
        (
            "segfault",
            "fish: Job 1, 'python a.py' terminated by signal SIGSEGV (Address boundary error)",
        ),
        ("segfault", "Process finished with exit code 139 (interrupted by signal 11: SIGSEGV)"),
        ("segfault", "Segmentation fault: 11"),
        ("segfault", "srun: error: node7: task 0: Segmentation fault"),
        ("segfault", "  exitcode  : -11 (pid: 4242)"),
        ("host-oom", "zsh: killed     python train.py"),
        ("host-oom", "[1]  + 4242 killed     python train.py"),
        ("host-oom", "fish: Job 1, 'python a.py' terminated by signal SIGKILL (Forced quit)"),
        ("host-oom", " 42%|████      | 42/100 [00:07<00:10,  5.61it/s]Killed"),
        ("host-oom", "trainer-1 exited with code 137"),
        ("shm", "zsh: bus error  python train.py"),
        ("error", "[1]    4242 illegal hardware instruction  python train.py"),
        (
            "error",
            "FAILED tests/test_a.py::test_cuda_out_of_memory - AssertionError: assert 1 == 2",
        ),
        ("gpu-oom", "ERROR:root:CUDA out of memory. Tried to allocate 2.00 GiB"),
        (
            None,
            "test_a.py::test_retry[RuntimeError: CUDA error: unknown error-False] PASSED [ 83%]",
        ),
        ("segfault", "train.service: Main process exited, code=dumped, status=11/SEGV"),
        ("host-oom", "Killed: 9"),
        ("error", "KeyError: 3"),
        (None, "ValueError: 0.31"),
        (None, "killed: 0"),
        (None, "Aborted: 2"),
        (None, "enemies: 12 killed"),
        (None, "Installing a handler for signal SIGSEGV"),
        (None, "No CUDA GPUs are available, so training on the CPU"),
        (None, "[W CUDAFunctions.cpp:108] Warning: CUDA error: out of memory"),
    ],
)
def test_last_lines(outcome, line):
    assert triage(f"iteration 3 frames 6144\n{line}\n")["outcome"] == outcome


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        ("hang", "It does not crash, it just freezes after the second batch."),
        ("hang", "[BUG] ParallelEnv hangs on reset"),
        ("gpu-oom", "With eight workers the GPU runs out of memory."),
        ("host-oom", "My job gets killed by the OOM killer overnight."),
        ("segfault", "Python segfaults when I close the env."),
        ("gpu-oom", 'I get "RuntimeError: CUDA error: out of memory" at once.'),
        (None, "I never see `RuntimeError: CUDA out of memory` here."),
        ("hang", "The collector is stuck after the first batch."),
        (None, "My reward is stuck at 200."),
        (None, "The first layers are frozen during the warm-up."),
        (None, "My agent gets killed in the first room."),
        (None, "Could the collector hang here?"),
        (None, "Please add a segfault handler to the workers."),
    ],
)
def test_what_an_author_tells(outcome, words):
    found = triage(f"{words}\n")
    assert (found["outcome"], found["told"]) == (outcome, bool(outcome))


def test_ctrl_c_is_a_hang_only_where_the_main_process_waited():
    waiting = LOGS["ctrl-c-queue-get.log"]
    assert verdict(waiting) == ("hang", "hang in queues.get <- torchrl.iterator")
    worker = "Process Process-1:\n" + waiting.partition("^C")[2]
    assert verdict(worker + waiting)[0] == verdict(waiting + worker)[0] == "hang"
    assert verdict(worker + traceback("KeyboardInterrupt"))[0] == "error"
    assert verdict(LOGS["07-context-creation-in-env-worker.log"] + waiting)[0] == "gpu-oom"


@pytest.mark.parametrize("path", ["/usr/lib/python3.11/threading.py", r"C:\Py\Lib\threading.py"])
@pytest.mark.parametrize("said", ["in atexit callback: <function>", "on threading shutdown:"])
def test_the_first_ctrl_c_counts_though_python_is_exiting(said, path):
    exiting = f"^CException ignored {said}\n" + traceback("KeyboardInterrupt: ", "join", path=path)
    assert verdict(exiting) == ("hang", "hang in threading.join")
    assert verdict(traceback("KeyboardInterrupt") + exiting)[0] == "error"


def test_a_failure_that_a_running_program_says_it_got_over_is_none():
    failed = traceback("RuntimeError: CUDA out of memory", "probe")
    assert verdict(f"{failed}retrying with half the batch\nstep 1\n") == (None, None)
    assert verdict(f"{failed}step 1\n")[0] == "gpu-oom"


def test_a_failed_import_in_a_run_that_went_on_is_no_failure():
    failed = LOGS["51-torchrl-undefined-symbol.log"]
    assert verdict(f"{failed}iteration 1\n") == (None, None)
    assert verdict(f"{failed}iteration 1\nTraining finished\n") == ("pass", None)


@pytest.mark.parametrize(
    ("text", "gpus", "drivers", "platforms"),
    [
        ("on a 3090 with the 535 driver, under wsl", ["3090"], ["535"], ["wsl2"]),
        (
            "2xA100s and an rtx4090, driver v550.54.14, ubuntu",
            ["A100", "rtx4090"],
            ["550.54.14"],
            ["linux"],
        ),
        ("Colab T4", ["T4"], [], []),
        ("a 4096 batch after a 2080 steps warm-up in /usr/lib/x86_64-linux-gnu", [], [], []),
    ],
)
def test_hardware_that_is_named_loosely(text, gpus, drivers, platforms):
    found = triage(text)
    assert (found["gpus"], found["drivers"], found["platforms"]) == (gpus, drivers, platforms)


@pytest.mark.parametrize(
    ("named", "planned"),
    [
        ("torch 2.5.1, torchrl 0.6.0, python 3.12, driver 535.309.01", ("2.5.1", "3.12")),
        ("torch 2.8.0+rocm6.4, torchrl 0.10.1, python 3.9, driver 570.86", ("2.8.0", "3.11")),
        ("torch 2.1.2, torchrl 0.8.1, python 3.10", ("2.1.2", "3.10")),
    ],
)
def test_the_printed_rows_can_be_appended_to_a_matrix(cli, named, planned):
    Path("issue.md").write_text(f"{named}\n{traceback('KeyError: 1')}")
    rows = cli("triage", "issue.md").out.rpartition("=\n")[2]
    shutil.copy(ROOT / "matrix.yaml", ".")
    before = json.loads(cli("plan", "--json").out)
    with Path("matrix.yaml").open("a") as file:
        file.write(rows)
    after = json.loads(cli("plan", "--json").out)
    added = [each for each in after["stacks"] if each not in before["stacks"]]
    assert [(each["torch"], each["python"]) for each in added] == [planned]
    assert (
        len(after["stacks"]) == len(before["stacks"]) + 1 and after["skipped"] == before["skipped"]
    )


def test_only_a_crash_in_the_driver_gets_advice_about_the_driver():
    for text in (LOGS["51-torchrl-undefined-symbol.log"], LOGS["01-faulthandler-in-env-step.log"]):
        assert "driver" not in " ".join(triage(text)["try"])
    assert "another driver" in triage((HERE / "reports/segfault.md").read_text())["try"][0]


def test_a_damaged_notebook_is_refused(cli):
    Path("cut.ipynb").write_text((HERE / "logs/prefix-notebook.ipynb").read_text()[:-40])
    assert "notebook is damaged" in cli("triage", "cut.ipynb", status=2).err
