"""Random models at a high temperature walk at random through schemas. jsonschema and Pydantic judge the replies."""

import enum
import json
from datetime import date, datetime, time, timedelta
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

import jsonschema
import pytest
from pydantic import UUID4, BaseModel, ConfigDict, Field, HttpUrl, TypeAdapter

MODELS = Path(__file__).resolve().parents[1] / "fixtures/models"
WALKS = 24

Word = Annotated[str, Field(min_length=1, max_length=4)]


class Colour(enum.Enum):
    RED = "red"
    QUOTED = 'a "red"\n'
    NUMBERED = 3


class Person(BaseModel):
    name: Word = Field(description="What they are called")
    age: int = Field(ge=0, lt=130)
    height: float | None = Field(None, gt=0.5, le=2.25)
    colour: Colour = Colour.RED


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(9, ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog", "wolf"] = "dog"
    barks: bool = True


class Tree(BaseModel):
    model_config = ConfigDict(extra="forbid")
    leaf: bool
    left: "Tree | None" = None


TYPES = {
    "model": Person,
    "tagged union": Annotated[Cat | Dog, Field(discriminator="kind")],
    "recursion": Tree,
    "list": Annotated[list[Word | None], Field(min_length=2, max_length=4)],
    "tuple": tuple[Annotated[int, Field(multiple_of=7, gt=-1000, le=50)], bool],
    "dict": Annotated[dict[Literal["a", "b"], Word], Field(min_length=1, max_length=3)],
    "pattern": Annotated[str, Field(pattern=r"^[A-Z]{2}-(\d+|\W\s?[^a-z])$", min_length=5, max_length=7)],
    "times": tuple[date, time, datetime, timedelta],
    "identifiers": tuple[UUID, UUID4, IPv4Address],
    "url": HttpUrl,
}
SCHEMAS = {
    "any": {},
    "open object": {
        "type": "object",
        "properties": {"a": {"type": "boolean"}, "never": False},
        "required": ["b"],
        "propertyNames": {"pattern": "^[a-c]$"},
        "additionalProperties": {"type": ["null", "integer"], "minimum": -3, "maximum": 3},
    },
    "merged": {
        "definitions": {"small": {"type": "number", "exclusiveMaximum": 0.1}},
        "allOf": [{"$ref": "#/definitions/small", "exclusiveMinimum": -0.001}],
    },
    "one of": {"oneOf": [{"const": [1, {"a": None}]}, {"enum": ["1", True]}, {"type": "integer"}]},
    "search": {"type": "string", "pattern": r'a.|\\"$', "maxLength": 5},
    "email": {"type": "string", "format": "email", "maxLength": 20},
    "decimal": {"type": "string", "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"},
}


def walk(simak, model, schema, *options, max_tokens=400):
    """The replies that ended. Most must, and each must meet the schema."""
    lines = "".join(json.dumps({"text": f"walk {seed}", "seed": seed}) + "\n" for seed in range(WALKS))
    arguments = ["--schema", json.dumps(schema), "--max-tokens", max_tokens, "--threads", 1, *options]
    replies = simak.json("generate", MODELS / model, "--input", "-", *arguments, stdin=lines)
    assert len(replies) == WALKS
    ended = [reply["text"] for reply in replies if reply["finish_reason"] == "end"]
    assert len(ended) > WALKS / 2
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)
    for text in ended:
        validator.validate(json.loads(text))
        assert text == text.rstrip()
    return ended


@pytest.mark.parametrize("name", TYPES)
def test_pydantic_parses_every_reply(simak, name):
    adapter = TypeAdapter(TYPES[name])
    texts = walk(simak, "llama", adapter.json_schema(), "--temperature", 20)
    assert len(set(texts)) > len(texts) / 2
    for text in texts:
        adapter.validate_json(text)


@pytest.mark.parametrize("name", SCHEMAS)
def test_replies_meet_written_schemas(simak, name):
    assert len(set(walk(simak, "llama", SCHEMAS[name], "--temperature", 20))) > 3


@pytest.mark.parametrize("options", [["--temperature", 20, "--beams", 1], ["--beams", 3]], ids=["sampled", "beams"])
@pytest.mark.parametrize("model", ["llama", "bart", "t5"])
def test_every_family_and_search_follows_a_schema(simak, model, options):
    adapter = TypeAdapter(tuple[Cat, Word])
    for text in walk(simak, model, adapter.json_schema(), *options, max_tokens=95):
        adapter.validate_json(text)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"properties": {"a": {"not": {}}}}, '#/properties/a: the keyword "not"'),
        (TypeAdapter(set[int]).json_schema(), "uniqueItems"),
        (TypeAdapter(dict[Annotated[str, Field(pattern="a")], int]).json_schema(), "patternProperties"),
        ({"multipleOf": 0.01}, "multipleOf"),
        ({"oneOf": [{"type": "string"}, {"maxLength": 3}]}, "oneOf"),
        ({"pattern": "a(?=b)"}, "lookahead"),
        ({"$ref": "other.json"}, "$ref"),
        ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, "accepts no value"),
        ({"const": "é"}, "vocabulary cannot write"),
    ],
)
def test_refusals_name_the_cause(simak, schema, cause):
    done = simak.run("generate", MODELS / "llama", "a", "--schema", json.dumps(schema))
    assert done.returncode != 0
    assert cause in done.stderr.decode()
    assert done.stdout == b""


def test_a_real_model_fills_in_a_schema_from_a_file(simak, real_model, tmp_path):
    class Capital(BaseModel):
        city: str
        country: Literal["Spain", "France", "Italy"]

    file = tmp_path / "capital.json"
    file.write_text(json.dumps(Capital.model_json_schema(), indent=2))
    model = real_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    question = "What is the capital of France? Answer in JSON, with the city and the country."
    [reply] = simak.json("generate", model, question, "--schema", file, "--temperature", 0, "--max-tokens", 60)
    assert reply["finish_reason"] == "end"
    assert Capital.model_validate_json(reply["text"]) == Capital(city="Paris", country="France")
