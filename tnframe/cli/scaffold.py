"""`tnframe plugins new`."""

import importlib.metadata
import json
import keyword
import re
import string
import sys
import tempfile
from pathlib import Path

import tnframe

_TEMPLATE = Path(__file__).with_name("template")


def write_package(name: str) -> Path:
    """Fills in the template as a new folder in the working directory."""
    module = name.lower().replace("-", "_")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or keyword.iskeyword(
        module
    ):
        raise ValueError(
            "A package's name is letters and digits, joined by - or _, such as tnframe-comb. "
            f"Received: {name!r}."
        )
    if module in {"tnframe", "tnframe_plugins", "tests", *sys.stdlib_module_names}:
        raise ValueError(f"The module {module} exists already. Choose another name.")
    folder = Path(name)
    if folder.exists():
        raise FileExistsError(f"{folder} exists already. Choose another name, or remove it.")
    words = {
        "name": name,
        "module": module,
        "prefix": module.removeprefix("tnframe_"),
        "contract": tnframe.CONTRACT_VERSION,
        "source": _source_of_tnframe(),
    }
    with tempfile.TemporaryDirectory(dir=".", prefix=".tnframe-") as drafts:
        for template in _TEMPLATE.rglob("*.in"):
            relative = template.relative_to(_TEMPLATE).with_suffix("")
            file = Path(drafts, name, *(module if p == "module" else p for p in relative.parts))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(string.Template(template.read_text("utf-8")).substitute(words), "utf-8")
        Path(drafts, name).rename(folder)
    return folder


def _source_of_tnframe() -> str:
    """A requirement that installs tnframe from where this copy came from."""
    distribution = importlib.metadata.distribution("tnframe")
    origin = json.loads(distribution.read_text("direct_url.json") or "null")
    if origin is None:
        return f"tnframe=={distribution.version}"
    if control := origin.get("vcs_info"):
        return f"{control['vcs']}+{origin['url']}@{control['commit_id']}"
    return str(origin["url"])
