"""Draws collector workloads, checks what they deliver, and shrinks those that fail.

From a number to a program:

    options     the options that a case may have, and which of them go together
    program     a program while it is written, and what an op and a subject are
    subjects/   for each thing that is tested: how it is made, its ops, and its checks
    holdings    the checks of what any subject's processes hold
    case        a case, its words, and its program
    draw        case number k
    library     the source of `fixtures/`: the envs, policies and checks that programs use
    emit        a case's program with every check, or a finding's script with one
    endings     what makes a script end by itself
    layout      the whole text of either

From a program to a finding:

    watch       what a running program calls to report
    warm        runs a program under a supervisor of its own
    failures    the failures in a run's evidence
    shrink      the smallest case that still fails
    scripts     confirms a failure by running its script
    search      runs a case, and shrinks and confirms what is new

A batch of cases, which `__main__` starts, runs in several processes called lanes:

    tasks       the known bugs and the cases of the batch
    release     how much of a case the installed TorchRL supports
    knowledge   the findings and runs that the lanes share
    room        shares a real card among the lanes
    serve       forks the lanes
"""
