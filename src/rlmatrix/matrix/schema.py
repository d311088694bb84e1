"""A JSON Schema of matrix.yaml for editors. It checks keys and shapes; the loader checks values."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from rlmatrix.matrix.builtins import BUILTINS
from rlmatrix.matrix.model import Matrix


class _AsTyped(GenerateJsonSchema):
    """Allows what the loader does before the model sees a value."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["string", "number", "boolean"]}  # to an editor, 3.10 is a number

    def list_schema(self, schema: Any) -> JsonSchemaValue:
        many = super().list_schema(schema)
        return {"anyOf": [many, many["items"]]}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        section = super().model_schema(schema)
        return {**section, "type": ["object", "null"], "patternProperties": {"^x-": {}}}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def as_text() -> str:
    """Return the schema, as matrix.schema.json has it."""
    schema = Matrix.model_json_schema(schema_generator=_AsTyped)
    sections = schema["$defs"]
    sections["ScenarioEntry"]["properties"]["with"].update(
        properties=_settings_of_builtins(), additionalProperties=False
    )
    for kind in ("StackFilter", "Filter"):  # a package's name can be a key
        packages = sections[kind]["properties"]["packages"]
        sections[kind]["additionalProperties"] = packages["additionalProperties"]
    sections["DriverRow"] = {"anyOf": [sections["DriverRow"], {"type": ["string", "number"]}]}
    keys = schema["properties"]
    name = {"enum": list(BUILTINS)}
    keys["scenarios"] = {"anyOf": [keys["scenarios"], name, {"type": "array", "items": name}]}
    return json.dumps({"$schema": _AsTyped.schema_dialect, **schema}, indent=1) + "\n"


def _settings_of_builtins() -> dict[str, JsonSchemaValue]:
    """Return the schema of each key under `with`, which takes a value or a list of them."""
    settings = {}
    for builtin in BUILTINS.values():
        model = builtin.model.model_json_schema(schema_generator=_AsTyped)
        for name, setting in model["properties"].items():
            # `workers` has other bounds in each scenario, which are left to the loader.
            single = {key: value for key, value in setting.items() if key in ("type", "enum")}
            settings[name] = {"anyOf": [single, {"type": "array", "items": single}]}
    return settings
