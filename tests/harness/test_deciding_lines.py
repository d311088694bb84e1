"""What a verdict says, and how soon it comes. Real processes, under the real supervisor."""

import subprocess
from pathlib import Path

from rlmatrix.outcome.classify import classify
from support.supervised import evidence_of

WAITING = Path(__file__).with_name("zoo") / "waiting.py"
CHAIN = """
namespace links {
struct Link { Link *next; ~Link(); };
Link::~Link() { delete next; }
}
extern "C" void free_a_chain(int length) {
    links::Link *first = nullptr;
    while (length--) first = new links::Link{first};
    delete first;
}
"""


def test_what_a_script_printed_before_its_status_decides():
    verdict = classify(evidence_of(WAITING, "explains_and_exits"))
    assert verdict.signature == "exit status 1" and "repeats the first" in verdict.lines[-1]


def test_a_script_that_has_raised_is_not_left_to_wait_for_its_workers():
    evidence = evidence_of(WAITING, "raises_with_live_workers", timeout=3000)
    assert classify(evidence).signature.startswith("ValueError: a mistake")
    assert "_exit_function" in evidence.processes[0].python_stack


def test_a_hang_says_where_each_worker_waits():
    verdict = classify(evidence_of(WAITING, "joins_before_it_reads", timeout=5))
    assert verdict.outcome == "hang" and "feeder thread" in verdict.lines[-1]


def test_a_child_of_a_plain_fork_is_a_child():
    assert classify(evidence_of(WAITING, "forks_after_cuda")).outcome == "child-cuda"
    assert classify(evidence_of(WAITING, "has_no_driver")).outcome == "environment"


def test_a_stack_overflow_names_the_function_that_recurs(tmp_path):
    library = tmp_path / "libchain.so"
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", library], input=CHAIN.encode(), check=True
    )
    verdict = classify(evidence_of(WAITING, "frees_a_long_chain", env={"CHAIN": str(library)}))
    assert verdict.signature == (
        "SIGSEGV stack overflow in links::Link::~Link <- waiting.frees_a_long_chain"
    )
