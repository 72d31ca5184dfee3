"""Data files of fedlite 0.1.0, which held settings as text, and only those not at a default."""

import ast
import tomllib
from pathlib import Path
from typing import Any

DEFAULTS = tomllib.loads(Path(__file__).with_name("defaults-0.1.0.toml").read_text("utf-8"))


def upgraded(line: dict[str, Any]) -> dict[str, Any]:
    """The line with every setting by value."""
    if not isinstance(line.get("method"), str):
        return line
    return line | {
        "scene": _settings(DEFAULTS["scene"]) | _settings(line["scene"]),
        "training": _settings(DEFAULTS["training"]) | _settings(line["training"]),
        "method": _value(ast.parse(line["method"], mode="eval").body),
    }


def _settings(text: str) -> dict[str, Any]:
    """The values in a text such as "lr=0.1, epochs=3"."""
    return _value(ast.parse(f"dict({text})", mode="eval").body)


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(name), keywords=keywords):
            given = {x.arg: _value(x.value) for x in keywords}
            if name == "dict":
                return given
            return {"class": name} | _settings(DEFAULTS["classes"].get(name, "")) | given
        case ast.Tuple(items):
            return list(map(_value, items))
    return ast.literal_eval(node)
