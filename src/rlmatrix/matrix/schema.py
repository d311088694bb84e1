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
    schema = Matrix.model_json_schema(schema_generator=_AsTyped)
    sections, keys = schema["$defs"], schema["properties"]
    models = (each.model.model_json_schema(schema_generator=_AsTyped) for each in BUILTINS.values())
    # `workers` has other bounds in each scenario, which are left to the loader.
    settings = {
        name: {key: value for key, value in setting.items() if key in ("type", "enum")}
        for model in models
        for name, setting in model["properties"].items()
    }
    listed = {
        name: {"anyOf": [each, {"type": "array", "items": each}]} for name, each in settings.items()
    }
    sections["ScenarioEntry"]["properties"]["with"].update(
        properties=listed, additionalProperties=False
    )
    for kind in ("StackFilter", "Filter"):  # a package's name can be a key
        packages = sections[kind]["properties"]["packages"]
        sections[kind]["additionalProperties"] = packages["additionalProperties"]
    sections["DriverRow"] = {"anyOf": [sections["DriverRow"], {"type": ["string", "number"]}]}
    name = {"enum": [*BUILTINS]}
    keys["scenarios"] = {"anyOf": [keys["scenarios"], name, {"type": "array", "items": name}]}
    return json.dumps({"$schema": _AsTyped.schema_dialect, **schema}, indent=1) + "\n"
