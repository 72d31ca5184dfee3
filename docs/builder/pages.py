"""Copies the repository's pages and notebooks to where Sphinx reads them.

The site has the repository's layout, so most links work as they are. One to a source file or a
folder gets a page that shows it, and one to the instructors' solutions becomes plain text.
"""

import json
import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

from builder import ROOT, BuildError, toctree, write

LANGUAGES = {
    ".py": "python",
    ".js": "js",
    ".css": "css",
    ".toml": "toml",
    ".cfg": "ini",
    "": "text",
}
# Code comes first, so that nothing within it is taken for a link. A link's text may be a picture.
LINK = re.compile(
    r"(?P<ticks>`+).+?(?P=ticks)|\$\$.+?\$\$"
    r"|(?P<picture>!?)\[(?P<text>(?:[^][]|\[[^][]*\])*)\]\((?P<address>[^()\s]+)\)",
    re.DOTALL,
)


def is_secret(path: Path) -> bool:
    """The folders in docs/instructors hold the solutions and the answers."""
    instructors = ROOT / "docs/instructors"
    return instructors in (path if path.is_dir() else path.parent).parents


def find() -> list[Path]:
    """Every page of the site, in the repository. Numbers in names are in order: 9 before 10."""
    found = [ROOT / "README.md"]
    for pattern in "docs/**/*.md", "docs/*.ipynb", "tutorials/**/*.md", "tutorials/**/*.ipynb":
        found += sorted(ROOT.glob(pattern), key=lambda path: re.sub(r"\d+", _padded, str(path)))
    return [path for path in found if not is_secret(path) and "/." not in f"/{name_of(path)}"]


def name_of(path: Path) -> str:
    return path.relative_to(ROOT).as_posix()


def _padded(number: re.Match) -> str:
    return number[0].zfill(4)


def stage(source: Path, site: Path) -> None:
    """Write Sphinx's sources. The notebooks also go in the site unchanged, to be downloaded."""
    pages = find()
    links = Links(source, pages)
    contents = _contents(pages)
    for path in pages:
        if path.suffix == ".md":
            text = links.mended(path.read_text("utf-8"), path) + contents.get(path, "")
        else:
            text = _notebook(path, links, site)
        write(links.staged(path), text)


class Links:
    """Turns links that work in the repository into links that work in the site."""

    def __init__(self, source: Path, pages: list[Path]) -> None:
        self.source = source
        self.pages = pages

    def staged(self, path: Path) -> Path:
        return self.source / ("index.md" if path == ROOT / "README.md" else name_of(path))

    def mended(self, markdown: str, page: Path) -> str:
        return LINK.sub(lambda match: self._link(match, page), markdown)

    def _link(self, match: re.Match, page: Path) -> str:
        if not match["address"]:
            return match[0]
        text = self.mended(match["text"], page)
        url = urlsplit(match["address"])
        if url.scheme or not url.path:
            return f"{match['picture']}[{text}]({match['address']})"
        target = (page.parent / unquote(url.path)).resolve()
        anchor = f"#{url.fragment}" if url.fragment else ""
        if not (target.exists() and target.is_relative_to(ROOT)):
            raise BuildError(f"{name_of(page)} links to {url.path}, which is not in the repository")
        if is_secret(target):
            return text
        if target == ROOT / "docs/playground":
            address = self._from(page, self.source / "playground/index.html")
            return f'<a href="{address}{anchor}">{text}</a>'
        address = self._from(page, self.place(target))
        return f"{match['picture']}[{text}]({address}{anchor if target in self.pages else ''})"

    def _from(self, page: Path, staged: Path) -> str:
        return Path(os.path.relpath(staged, self.staged(page).parent)).as_posix()

    def place(self, target: Path) -> Path:
        """Where a link's target is among Sphinx's sources. What is not a page is put there now."""
        for page in target, target / "README.md":
            if page in self.pages:
                return self.staged(page)
        name = name_of(target)
        staged = self.source / f"{name.lstrip('.')}.md"
        if target.is_dir():
            files = [x for x in sorted(target.glob("[!.]*.*")) if x.is_file()]
            addresses = [self._from(target, self.place(file)) for file in files]
            body = "\n".join(f"- [`{x.name}`]({address})" for x, address in zip(files, addresses))
        elif target.suffix in LANGUAGES:
            body = _listing(target)
        else:  # a picture, or a file to download
            return _copy(target, self.source)
        write(
            staged,
            f"---\norphan: true\nnosearch: true\n---\n# {target.name}\n\n`{name}`\n\n{body}\n",
        )
        return staged


def _listing(path: Path) -> str:
    """A source file. Each of Python's classes and functions is a block, with its name as anchor."""
    fence = "`" * 9
    blocks = []
    for block in re.split(r"\n\n\n(?=class |def |@)", path.read_text("utf-8").rstrip()):
        if name := re.search(r"^(?:class|def) (\w+)", block, re.MULTILINE):
            blocks.append(f'<div id="{name[1]}"></div>')
        blocks.append(f"{fence}{LANGUAGES[path.suffix]}\n{block}\n{fence}")
    return "\n\n".join(blocks)


def _copy(path: Path, folder: Path) -> Path:
    copy = folder / name_of(path)
    copy.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(path, copy))


def _notebook(path: Path, links: Links, site: Path) -> str:
    """A notebook with its links mended, words for its figures, and links to download it."""
    text = path.read_text("utf-8")
    notebook = json.loads(text)
    notebook["metadata"].pop("widgets", None)  # they would load their scripts from another host
    heading = ""
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            cell["source"] = links.mended(source, path)
            heading = [heading, *re.findall(r"^#+ (.*)", source, re.MULTILINE)][-1]
        else:
            cell["metadata"]["mystnb"] = {"image": {"alt": f"The code's figure, in: {heading}"}}

    imported = [
        x for x in sorted(path.parent.glob("*.py")) if re.search(rf"(from|import) {x.stem}\b", text)
    ]
    names = [_copy(file, site).name for file in (path, *imported)]
    downloads = " and ".join(f'<a href="{name}" download>{name}</a>' for name in names)
    first = notebook["cells"][0]
    title, _, rest = "".join(first["source"]).partition("\n")
    if not title.startswith("# "):
        raise BuildError(f"{name_of(path)} must begin with its title, as '# Title'")
    first["source"] = (
        f'{title}\n\n<p class="downloads">To run it, download {downloads}.</p>\n\n{rest}'
    )
    return json.dumps(notebook)


def _contents(pages: list[Path]) -> dict[Path, str]:
    """The sidebar, as text to add to pages. The manual follows the README's table."""
    home, *rest = pages
    readme = home.read_text("utf-8")
    manual = [path for path in rest if ROOT / "docs" in path.parents]
    manual.sort(key=lambda path: readme.rfind(f"({name_of(path)})") % len(readme))

    def entries(paths: list[Path]) -> list[str]:
        return [f"/{name_of(path.with_suffix(''))}" for path in paths]

    found = {}
    course = [path for path in rest if path not in manual]
    top = []
    for folder in sorted({path.parent for path in course}):
        inside = [path for path in course if path.parent == folder]
        if folder / "README.md" in inside:
            inside.remove(folder / "README.md")
            found[folder / "README.md"] = toctree(entries(inside))
            inside = [folder / "README.md"]
        top += inside
    found[home] = (
        toctree([*entries(top), "/slides/index"], "Course")
        + toctree(entries(manual), "Manual")
        + toctree(["/reference/index"], "Python")
    )
    return found
