"""The manual's links lead somewhere, and its references are complete."""

import re

import pytest
from support import python_reference
from support.places import ROOT, besra

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"^```.*?^```|^    .*?$", "", page.read_text(), flags=re.S | re.M)


def links(page):
    """Each link within the project, as (file, anchor)."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in target:
            name, _, anchor = target.partition("#")
            yield ((page.parent / name).resolve() if name else page), anchor


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), f"{file.name}#{anchor}"


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links(ROOT / "README.md")}
    assert set(PAGES) - listed == {ROOT / "README.md"}


def test_the_page_of_commands_is_the_programs_own():
    assert (ROOT / "docs/commands.md").read_text() == besra("manual", "--format", "markdown").stdout


def test_the_python_reference_is_the_packages_own():
    """`make references` writes it."""
    assert (ROOT / "docs/python-reference.md").read_text() == python_reference.page()


def test_the_c_reference_lists_each_headers_functions_and_types():
    sections = re.split(r"^### (\S+)$", (ROOT / "docs/c-reference.md").read_text(), flags=re.M)
    listed = {
        header: set(re.findall(r"`(besra_\w+)`", " ".join(re.findall(r"^\|.*", text, re.M))))
        for header, text in zip(sections[1::2], sections[2::2])
    }
    declared = {}
    for path in (ROOT / "include").rglob("*.h"):
        text = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)
        functions = re.findall(r"^(?:BESRA_API|typedef) [^;({]*\b(besra_\w+)\(", text, re.M)
        types = re.findall(r"^(?:\}|typedef [\w ]+) (besra_\w+);", text, re.M)
        if functions:
            declared[str(path.relative_to(ROOT / "include"))] = {*functions, *types}
    assert listed == declared


@pytest.fixture(scope="module")
def code():
    """With the parts of each string joined."""
    folders = ("src", "kit", "cli", "server", "gstreamer")
    text = "".join(path.read_text() for top in folders for path in (ROOT / top).rglob("*.c"))
    return re.sub(r'"\s+"', "", text)


def test_the_page_of_errors_quotes_real_messages(code):
    quoted = re.findall(r"^\| \*(.+?)\* \|", (ROOT / "docs/errors.md").read_text(), re.M)
    assert len(quoted) > 10 and [words for words in quoted if words not in code] == []


def test_every_variable_of_besras_is_documented(code):
    variables = set(re.findall(r'(?:env\w*\(|VARIABLE )"(BESRA_\w+)"', code))
    documented = set(re.findall(r"`(BESRA_\w+)", (ROOT / "docs/settings.md").read_text()))
    assert "BESRA_CPU_KERNELS" in variables and variables <= documented
