"""The API reference is generated from docstrings, so they must be whole."""

import inspect
import re

import tissuefate


def public_names(module):
    for name in module.__all__:
        value = getattr(module, name)
        yield from public_names(value) if inspect.ismodule(value) else [(name, value)]


def section(text, *titles):
    return "".join(re.findall(rf"^(?:{'|'.join(titles)}):\n((?: +.*\n|\n)+)", text + "\n", re.MULTILINE))


def undescribed(value, *, is_method=False):
    """What a Google-style docstring leaves out. A method's first line may stand for its result."""
    if not (text := inspect.getdoc(value)):
        return ["docstring"]
    if not callable(value) or (inspect.isclass(value) and not inspect.isfunction(value.__init__)):
        return []
    if inspect.isclass(value):
        text += "".join(f"\n{inspect.cleandoc(part.__doc__ or '')}\n" for part in (value.__init__, *value.__bases__))
    signature = inspect.signature(value)
    described = re.findall(r"^    \**(\w+)(?: \(.*\))?:\s+\S", section(text, "Args", "Attributes"), re.MULTILINE)
    missing = [name for name in signature.parameters if name not in ("self", *described) and name[0] != "_"]
    has_result = inspect.isfunction(value) and not is_method and signature.return_annotation not in (None, "None")
    return missing + ["Returns"] * (has_result and not section(text, "Returns", "Yields").strip())


def test_a_gap_in_a_docstring_is_found():
    def scale(value, factor) -> float:
        """Multiply.

        Args:
            value: Any number.
        """

    assert undescribed(scale) == ["factor", "Returns"]
    scale.__doc__ += "    factor: Another.\n\n        Returns:\n            Their product."
    assert undescribed(scale) == []


def test_every_public_name_describes_its_parameters_and_result():
    gaps = {}
    for name, value in public_names(tissuefate):
        gaps[name] = undescribed(value)
        for member in vars(value) if inspect.isclass(value) else ():
            if member[0] != "_" and inspect.isroutine(method := getattr(value, member)):
                gaps[f"{name}.{member}"] = undescribed(method, is_method=True)
    lines = [f"{name}: {', '.join(missing)}" for name, missing in gaps.items() if missing]
    assert not lines, "\n".join(lines)
