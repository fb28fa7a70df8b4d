"""check_openapi.py FILE: fails unless FILE's document is valid OpenAPI and each of its replies fits it."""

import json
import sys

from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

with open(sys.argv[1]) as file:
    document, exchanges = json.load(file)
validate(document)


def check(schema: dict[str, object], value: object) -> None:
    whole = {**schema, "components": document["components"]}
    Draft202012Validator(whole, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(value)


for method, path, status, sent, reply in exchanges:
    operation = document["paths"][path][method.lower()]
    response = operation["responses"].get(str(status)) or operation["responses"]["default"]
    if "$ref" in response:
        response = document["components"]["responses"][response["$ref"].split("/")[-1]]
    check(response["content"]["application/json"]["schema"], reply)
    if status == 200 and sent is not None:
        check(operation["requestBody"]["content"]["application/json"]["schema"], sent)
