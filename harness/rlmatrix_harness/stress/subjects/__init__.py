"""One module for each family of things that a case can test.

Each has a `SUBJECT`, which knows how a program makes it, ends it and checks it, and its ops: the
calls that a case can make on it. To add a call, add a function to that module. This one is the
`reset` in `calls=next+reset+next`:

    @SUBJECT.op(weight=1, when=_is_idle)
    def reset(program: Program) -> None:
        program.add("collector.reset()")
        program.model.resets.append(program.model.batches)

- `weight` says how often it is drawn against the other ops, and `when` whether TorchRL allows it,
  given the settings and the model of the calls so far.
- The function adds the source of the call to the program. `Program` has the ways to do so, such as
  `take_batch` for a call that delivers one.
- It notes in the model whatever changes what the checks must find. The subject's checks read that.
- Keep it below the subject's first op, which `draw` uses to take a batch.

Then list it in docs/stress.md. If its source uses a name that no fixture defines or imports, add
that to `_IMPORTS` in library.py. If a simpler call reaches much of the same code, say so in
`_SIMPLER_CALLS` in shrink.py. Over a user's env it is made only if it is in `users_env.CALLS`.
"""

from rlmatrix_harness.stress.subjects import batched, collector, env, evaluator, users_env

SUBJECTS = {
    "collector": collector.SUBJECT,
    "batched": batched.SUBJECT,
    "evaluator": evaluator.SUBJECT,
    "env": env.SUBJECT,
    "fitness": users_env.FITNESS,
}
