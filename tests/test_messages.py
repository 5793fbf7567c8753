"""Every option that a message names is one that the running command has.

The source is followed from each command, name by name, to every text that it could print.
"""

import ast
import importlib.util
import inspect
import re
from functools import cache
from pathlib import Path

import form_writers as w
import nibabel
import numpy as np
import pytest
import typer.main

import tissuefate
from tissuefate import InputError, Settings, analyse_perfusion, prepare_study
from tissuefate.base.parallel import thread_map
from tissuefate.base.spelling import as_keyword, as_option, named, spelt_by
from tissuefate.cli.app import app
from tissuefate.image import Grid, Series
from tissuefate.io.images import write_series
from tissuefate.io.scan import Scan
from tissuefate.study.preparation.wording import as_column

OPTION = re.compile(r"(?<![\w-])--[a-z]+(?:-[a-z]+)*(?![\w{-])")
# Texts that the source leads to, but that these commands never print.
NEVER_PRINTED = {
    # A study holds no DICOM. The commands that read some name their own option, as the last test shows.
    "Export": ".*",
    # It reports only a choice of series from the reader of perfusion scans.
    **dict.fromkeys(["GivenTimes", "_timed", "_times", "read_scan"], "register|infarct"),
    # `inspect` reads no values.
    "modality_of": "register|inspect|infarct",
    # A stored patient's regions are found again without notes.
    "affected_side": "(?!perfusion|prepare).*",
    # The papers fix the recipes.
    **dict.fromkeys(["Recipe", "Inputs", "Covariate"], "compare .*"),
}


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


COMMANDS = dict(commands(typer.main.get_command(app)))


@cache
def definitions(module):
    """A module's top-level definitions, and what it imports from the package, each by name."""
    spec = importlib.util.find_spec(module)
    tree = ast.parse(Path(spec.origin).read_text(encoding="utf-8"))
    own, imported = {}, {}
    for node in tree.body:
        targets = getattr(node, "targets", [getattr(node, "target", node)])
        own |= {name: node for target in targets if (name := getattr(target, "name", getattr(target, "id", None)))}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), spec.parent)
            imported |= {alias.asname or alias.name: (source, alias.name) for alias in node.names}
    return own, imported


def running_parts(node):
    """A definition's nodes, without annotations and docstrings."""
    yield node
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            is_docstring = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
            if isinstance(child, ast.AST) and field not in ("annotation", "returns") and not is_docstring:
                yield from running_parts(child)


def spelt(node, imported):
    if "named" not in imported:
        return None
    return named[node.attr] if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "named" else None


def texts_within_reach(module, name, seen):
    """Each text that a definition could print, with the definition that holds it."""
    if (module, name) in seen:
        return
    seen.add((module, name))
    own, imported = definitions(module)
    if name not in own and name in imported:
        yield from texts_within_reach(*imported[name], seen)
    nodes = list(running_parts(own[name])) if name in own else []
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)} & set(own)
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            seen.update(part.value if isinstance(part, ast.FormattedValue) else part for part in node.values)
            yield (
                name,
                "".join(
                    p.value if isinstance(p, ast.Constant) else spelt(p.value, imported) or "…" for p in node.values
                ),
            )
        elif spelt(node, imported):
            yield from [(name, spelt(node, imported))] * (node not in seen)
        elif isinstance(node, ast.keyword) and node.arg == "give":
            yield name, " ".join(named[part.value] for part in ast.walk(node) if isinstance(part, ast.Constant))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in seen:
            yield name, node.value
        elif isinstance(node, ast.Name) and node.id not in parameters:
            yield from texts_within_reach(module, node.id, seen)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "tf":
            yield from texts_within_reach(getattr(tissuefate, node.attr).__module__, node.attr, seen)
        elif isinstance(node, ast.Attribute) and (source := imported.get(getattr(node.value, "id", None))):
            is_package = importlib.util.find_spec(source[0]).submodule_search_locations
            if is_package and importlib.util.find_spec(".".join(source)):
                yield from texts_within_reach(".".join(source), node.attr, seen)


def texts_of(name):
    """From the command, and from the functions behind its shared options."""
    command = inspect.unwrap(COMMANDS[name].callback)
    # A study's patients are only read back, so nothing that made them has anything more to say.
    seen = {(tissuefate.Patient.__module__, "Patient")} if "--include-review" in options_of(name) else set()
    for function in filter(inspect.isfunction, [command, *(a.__metadata__[0] for a in shared_types(command))]):
        yield from texts_within_reach(function.__module__, function.__name__, seen)


def shared_types(command):
    return [parameter.annotation for parameter in inspect.signature(command).parameters.values()]


def options_of(name):
    return {option for parameter in COMMANDS[name].params for option in (*parameter.opts, *parameter.secondary_opts)}


# `demo` takes no input, and so has none to advise on.
@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "demo"])
def test_messages_name_only_the_command_s_own_options(name):
    with spelt_by(as_column if name in ("prepare", "review") else as_option):
        texts = list(texts_of(name))
    foreign = []
    for where, text in texts:
        # A text may send its reader to another command, and one that opens with an option answers its being given.
        others = [other for other in COMMANDS if re.search(rf"(`|tissuefate ){other}\b|{other.title()} ", text)]
        # A repair is kept by preparing the patient again.
        others += ["prepare"] * (name == "review")
        allowed = options_of(name).union(*map(options_of, others), re.findall(r"^(--[a-z-]+)(?::| needs)", text))
        if not re.fullmatch(NEVER_PRINTED.get(where, ""), name):
            foreign += [(where, option) for option in OPTION.findall(text) if option not in allowed]
    assert foreign == []


def test_the_source_is_followed_through_lazy_imports_and_classes():
    texts = texts_of("perfusion")
    assert {"--series", "--frame-interval", "--aif"} <= {option for _, text in texts for option in OPTION.findall(text)}


@pytest.mark.parametrize(
    "words",
    [
        "diffusion --dwi STUDY",
        "diffusion --adc STUDY",
        "register STUDY STUDY",
        "perfusion STUDY --series 5 --dwi STUDY",
    ],
)
def test_a_study_with_two_candidates_is_refused_in_the_command_s_own_terms(words, cli, tmp_path):
    values = np.random.default_rng(0).integers(500, 600, (8, 3, 16, 16))
    series = Series(values, Grid.upright((3, 16, 16), (5.0, 4.0, 4.0)), np.arange(8.0)[:, None] + np.zeros(3))
    volumes = w.classic(Scan(series, series.grid, "mr", "", echo_time_s=0.03, field_strength_t=3.0))
    weighted = [w.another_series(volumes[0], number, DiffusionBValue=1000.0) for number in (6, 7)]
    study = w.save(w.flat(weighted + (volumes if "perfusion" in words else [])), tmp_path / "study")
    name, *arguments = (study if word == "STUDY" else word for word in words.split())
    finished = cli(name, *arguments, "-o", tmp_path / "out")
    assert (finished.status, "series 6" in finished.err) == (2, True)
    # In `perfusion`, --series chooses the perfusion scan, and would be no help here.
    assert set(OPTION.findall(finished.err)) <= options_of(name) - {"--series"}


def test_python_the_command_line_and_a_cohort_each_spell_a_setting_their_own_way(cli, tmp_path):
    values = np.random.default_rng(0).integers(500, 600, (8, 3, 16, 16))
    write_series(
        Series(values, Grid.upright((3, 16, 16), (5, 4, 4)), np.arange(8.0)[:, None] + np.zeros(3)),
        scan := tmp_path / "s.nii",
    )
    untimed = nibabel.load(scan)
    nibabel.Nifti1Image(untimed.get_fdata(), untimed.affine).to_filename(scan := tmp_path / "untimed.nii")
    (tmp_path / "cohort.csv").write_text("patient,perfusion\na,untimed.nii\n")
    with spelt_by(as_keyword):
        with pytest.raises(InputError, match=r"Give `frame_interval_s` or `frame_times_s`\.$") as refusal:
            analyse_perfusion(scan)
        assert refusal.value.give == ("frame_interval_s", "frame_times_s")
        with pytest.raises(InputError, match=r"^`echo_time_ms`: 1 is out"):
            Settings(echo_time_ms=1)
        assert "Give --frame-interval or --frame-times." in cli("perfusion", scan, "-o", tmp_path / "out").err
        (out,) = prepare_study(tmp_path / "cohort.csv", tmp_path / "study").study.left_out
        assert "Give the table's `frame_interval` column" in out.reason
    assert thread_map(lambda _: named.brain_mask, range(2)) == ["--brain-mask"] * 2
