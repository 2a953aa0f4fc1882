"""What holds for the package as a whole: its names, its docstrings, and who spells flags."""

import ast
import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

import herit
from herit.cli.main import application
from herit.cli.spelling import with_flags

SOURCES = sorted(Path(herit.__file__).parent.rglob("*.py"))


def test_no_class_name_has_two_meanings():
    nodes = (node for path in SOURCES for node in ast.parse(path.read_bytes()).body)
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("name", herit.__all__)
def test_a_public_name_has_its_parameters_and_an_example(name):
    public = getattr(herit, name)
    text = inspect.cleandoc(public.__doc__ or "")
    assert re.search(r"^Examples\n-+\n.*>>> ", text, re.M | re.S)
    if inspect.isfunction(public):
        described = text.partition("Parameters\n-")[2].partition("Examples\n-")[0]
        words = re.findall(r"\w+", described)
        assert [each for each in inspect.signature(public).parameters if each not in words] == []
    elif not issubclass(public, Exception):
        assert re.search(r"^(Parameters|Attributes)\n-+\n", text, re.M)


@pytest.mark.parametrize(
    ("library", "shell"),
    [
        ("Raise `max_effect`.", "Raise --max-effect."),
        ("Use `window_kb=1000` or `models=gcta`.", "Use --window-kb 1000 or --model gcta."),
        ("Give `info=True`, or `not_m_5_50`.", "Give --info, or --not-M-5-50."),
        ("See `herit.pcgc` and `herit.list_models`.", "See `herit pcgc` and `herit models`."),
        ("`herit.open_tagging` takes a `herit.Model`.", None),
        ("The trait `my_trait` has the value `x=1`.", None),
    ],
)
def test_only_parameters_are_spelled_as_flags(library, shell):
    assert with_flags(library) == (shell or library)


def test_a_users_text_in_backticks_stays_in_a_message(herit):
    assert "`my_panel`" in herit("thin", "--bfile", "`my_panel`", status=2).stderr


def test_help_has_no_parameter_left_in_backticks(herit):
    for name in application().commands:
        assert not re.findall(r"`\w+(?:=[^`]*)?`", herit(name, "--help", out=None).stdout), name


def test_kernels_are_compiled_again_when_any_file_that_they_use_changes():
    from herit import kernels
    from herit.kernels.windows import window_ends

    assert f"{kernels.DIGEST:08x}" in window_ends.py_func.__qualname__
    text = "".join(path.read_text() for path in kernels.SOURCES if path.parent.name == "kernels")
    used = set(re.findall(r"from herit\.data(?:\.| import )(\w+)", text)) - {"arrays"}
    assert used == {path.stem for path in kernels.SOURCES if path.parent.name == "data"}
