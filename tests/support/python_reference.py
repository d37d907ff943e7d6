"""docs/python-reference.md, from the package's signatures and docstrings. `make references`
prints it. The source is parsed and not imported, so that Ray need not be installed."""

import ast
import inspect
import itertools
import re
import textwrap

from support.places import ROOT

PACKAGE = ROOT / "python/besra"
WIDTH = 100
# The keywords that signatures take as **options, and the aliases that they use.
KEYWORDS = {"CallOptions": "_options", "DrawingOptions": "_drawing"}
ALIASES = {
    "File": "_arguments",
    "Classes": "_models",
    "Progress": "_progress",
    "Places": "_tracker",
    "Anchor": "_tracker",
    "ScoreFunction": "_decode",
}
OPENING = """# Python reference

`make references` writes this page from the package's source. [From Python](python.md) explains how
to use it, and [the command line](commands.md#options) explains the options of the same names."""


def name_of(node):
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    return getattr(node, "name", None) or getattr(target, "id", "")


def find(name, path):
    return next(node for node in ast.walk(ast.parse(path.read_text())) if name_of(node) == name)


def exports(package):
    """The definition of each name in __all__."""
    opening = package / "__init__.py"
    homes = {
        alias.name: package / f"{node.module}.py"
        for node in ast.parse(opening.read_text()).body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    return [find(name, homes[name]) for name in ast.literal_eval(find("__all__", opening).value)]


def code(node):
    """Without the names of private modules."""
    return re.sub(r"\b_\w+\.", "", ast.unparse(node)).replace("'", '"')


def prose(text):
    """Markdown would take the brackets and stars of a shape for its own."""
    return re.sub(r"[\w:/]*(\[[^\]`]*\])+", r"`\g<0>`", inspect.cleandoc(text))


def signature(name, function):
    whole = re.sub(r"^(self|cls)(, |$)", "", code(function.args))
    # Lines break only between parameters.
    whole = re.sub(r"(?<!,) |(?<=,) (?!\*|\w+:)", "\0", whole)
    returns = "" if function.name == "__init__" else f"\0->\0{code(function.returns)}"
    lines = textwrap.fill(
        f"{name}({whole}){returns.replace(' ', chr(0))}",
        WIDTH,
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "```python\n{}\n```".format(lines.replace("\0", " "))


def decorators(function):
    return {code(one).rpartition(".")[2] for one in function.decorator_list}


def is_property(node):
    return isinstance(node, ast.FunctionDef) and decorators(node) & {"property", "cached_property"}


def row(*cells):
    return "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in cells) + " |"


def table(heading, rows):
    return ["\n".join([row(*heading), "|---" * len(heading) + "|", *rows])] if rows else []


def attributes(owner):
    rows = []
    for node, after in itertools.pairwise([*owner.body, None]):
        if name_of(node).startswith("_"):
            continue
        if isinstance(node, ast.AnnAssign):
            text = after.value.value if isinstance(after, ast.Expr) else ""
            rows.append([f"`{name_of(node)}`", f"`{code(node.annotation)}`", prose(text)])
        elif is_property(node):
            text = prose(ast.get_docstring(node) or "")
            rows.append([f"`{node.name}`", f"`{code(node.returns)}`", text])
    columns = 3 if any(text for *_, text in rows) else 2
    return table(["Name", "Type", "Meaning"][:columns], [row(*cells[:columns]) for cells in rows])


def description(node):
    text = ast.get_docstring(node)
    assert text, f"{node.name} is public, and has no docstring"
    return prose(text)


def describe_class(owner):
    methods = [
        node
        for node in owner.body
        if isinstance(node, ast.FunctionDef)
        and not is_property(node)
        and "overload" not in decorators(node)
    ]
    parts = [signature(owner.name, one) for one in methods if one.name == "__init__"]
    parts += [description(owner), *attributes(owner)]
    for method in methods:
        is_call = method.name == "__call__" and ast.get_docstring(method)
        if is_call or not method.name.startswith("_"):
            parts += [signature(f"{owner.name}.{method.name}", method), description(method)]
    return parts


def section(node):
    if isinstance(node, ast.ClassDef):
        return [f"### {node.name}", *describe_class(node)]
    if isinstance(node, ast.FunctionDef):
        return [f"### {node.name}", signature(node.name, node), description(node)]
    return []


def page():
    public = exports(PACKAGE)
    errors = [node for node in public if node.name.endswith(("Error", "Warning"))]
    classes = [node for node in public if isinstance(node, ast.ClassDef) and node not in errors]
    functions = [node for node in public if isinstance(node, ast.FunctionDef)]
    keywords = [find(name, PACKAGE / f"{module}.py") for name, module in KEYWORDS.items()]
    parts = [OPENING]
    for title, nodes in {
        "Classes": classes,
        "Functions": functions,
        "besra.ray": exports(PACKAGE / "ray"),
        "Keywords": keywords,
    }.items():
        parts += [f"## {title}", *itertools.chain.from_iterable(map(section, nodes))]
    aliases = [find(name, PACKAGE / f"{module}.py") for name, module in ALIASES.items()]
    rows = [row(f"`{name_of(node)}`", f"`{code(node.value)}`") for node in aliases]
    parts += ["## Type aliases", *table(["Alias", "Type"], rows)]
    rows = [
        row(
            f"`{node.name}`", ", ".join(f"`{code(base)}`" for base in node.bases), description(node)
        )
        for node in errors
    ]
    parts += ["## Exceptions", *table(["Class", "Bases", "Meaning"], rows)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
