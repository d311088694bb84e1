"""One module for each family of things that a case can test."""

from rlmatrix_harness.stress.subjects import batched, collector, env, evaluator, users_env

SUBJECTS = {
    "collector": collector.SUBJECT,
    "batched": batched.SUBJECT,
    "evaluator": evaluator.SUBJECT,
    "env": env.SUBJECT,
    "fitness": users_env.FITNESS,
}
