"""Loaded by schemathesis, in its own environment: mixes real values in, and notes each answer."""

import json
import os
import random
from pathlib import Path

import schemathesis

REAL_SHARE = 0.85
STREAM_SECONDS = 1

FOLDER = Path(os.environ["API_CHECK_FOLDER"])
REAL = json.loads((FOLDER / "real.json").read_text())
"""By operation, or `*` for all, and then by parameter or field: values that name something."""

chance = random.Random(os.environ["API_CHECK_SEED"])


@schemathesis.hook
def before_call(context, case, kwargs):
    operation = case.operation.definition.raw["operationId"]
    real = REAL["*"] | REAL.get(operation, {})
    case.path_parameters = with_real(case.path_parameters, real)
    case.query = with_real(case.query, real)
    if operation in REAL:
        case.body = with_real(case.body, REAL[operation])
    if operation == "feed" and isinstance(case.query, dict) and "wait" in case.query:
        case.query |= {"after": 0, "epoch": 0}  # else it waits long for a block that never comes
    if operation == "event_stream":
        kwargs["timeout"] = STREAM_SECONDS  # it never ends, and is read for this long


@schemathesis.hook
def after_call(context, case, response):
    mode = case.meta.generation.mode.value
    with (FOLDER / "answers").open("a") as answers:
        print(
            case.operation.definition.raw["operationId"], mode, response.status_code, file=answers
        )


def with_real(values, real):
    if not isinstance(values, dict):
        return values
    return {
        name: chance.choice(real[name]) if name in real and chance.random() < REAL_SHARE else value
        for name, value in values.items()
    }
