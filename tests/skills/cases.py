"""Evaluation sets, and a model that passes a case when the skill holds that case's word."""

import json
from pathlib import Path

from sion.skills.evaluation.sets import EvalSet

EXAMPLES = Path(__file__).parents[2] / "examples" / "skills"

WORDS = ("alpha", "bravo", "charlie", "delta")
READ = {"call": "skill_read", "input": {"name": "words"}}
KNOWS_WORDS = (
    READ,
    *({"when": f"+{word}", "call": word} for word in WORDS),
    {"say": "Done."},
)


def case(identifier="basic", checks=("done",), **fields):
    return {"id": identifier, "task": "Work.", "checks": checks, **fields}


def set_bytes(*cases, **fields):
    return json.dumps({"cases": cases, **fields}).encode()


def set_of(*cases):
    return EvalSet.decode(set_bytes(*cases))


def word_cases(*words):
    return [case(word, [{"called": {"tool": word}}], tools=[{"name": word}]) for word in words]


def propose(instructions=None, files=None, tool="propose_variant"):
    given = {} if instructions is None else {"instructions": instructions}
    if files:
        given["files"] = [{"path": path, "content": text} for path, text in files.items()]
    return {"call": tool, "input": {**given, "why": "to pass"}}
