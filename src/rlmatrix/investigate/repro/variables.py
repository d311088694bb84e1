"""Takes the credentials out of an export's request, and names a variable for each."""

from dataclasses import replace

from rlmatrix.model.credentials import MASK
from rlmatrix.model.request import Request
from rlmatrix.results.boundary import with_text_replaced
from rlmatrix.run.cell import Cell

# The supervisor fills in ${NAME} in an argument for names that start with this.
_FOR_ARGUMENTS = "RLMATRIX_SECRET_"


def without_credentials(request: Request, cell: Cell) -> tuple[Request, list[str]]:
    """Return the masked request, and the variables with which its reader can complete it."""
    mask = cell.mask
    named_in_full = [name for name in cell.scenario.pass_env if name.isidentifier()]
    in_env = [name for name, value in request.env.items() if mask.credentials_in(value) != value]
    in_arguments: list[str] = []
    arguments = []
    for word in request.arguments:
        masked = mask.credentials_in(word)
        while masked != word and MASK in masked:
            variable = f"{_FOR_ARGUMENTS}{len(in_arguments) + 1}"
            in_arguments.append(variable)
            masked = masked.replace(MASK, "${" + variable + "}", 1)
        arguments.append(mask.paths_in(masked))
    shareable = replace(
        request,
        program=mask.text(request.program),
        arguments=arguments,
        env={name: mask.text(value) for name, value in request.env.items()},
        suite=with_text_replaced(request.suite, mask.text),
        files={},
        packages={},
        passed={},
    )
    variables = [*named_in_full, *request.passed, *in_env, *in_arguments]
    return shareable, list(dict.fromkeys(variables))
