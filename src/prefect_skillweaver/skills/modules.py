"""Importing users' Python files.

A file gets the name that `import` would give it, so that its classes are the ones that the user's other code
sees, and pickle under a name that holds on any machine. Only if that name is taken does it get another.
"""

import hashlib
import importlib
import importlib.util
import pkgutil
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from prefect_skillweaver.errors import LibraryError

_lock = threading.RLock()
_folders: set[Path] = set()
"""The folders that sources have been imported from."""
_executed: dict[Path, tuple[bytes, ModuleType]] = {}
"""Each file run here with its text at the time, so that an edit is seen by the next library."""


def import_file(path: Path) -> ModuleType:
    """The module in a `.py` file, or the package in a folder."""
    if not path.exists():
        raise LibraryError(f"{path} does not exist. Check the path.")
    path = path.resolve()
    folder, names = path.parent, [path.stem]
    while (folder / "__init__.py").is_file():
        folder, names = folder.parent, [folder.name, *names]
    with _lock, _explaining(path.name, folder):
        if path.is_file() and len(names) == 1:
            return _execute(path)
        with _importing_from(folder):
            module = importlib.import_module(".".join(names).removesuffix(".__init__"))
    if not _file_of(module).is_relative_to(folder):
        raise LibraryError(f"Cannot import {path}: another package is called {names[0]}. Rename the folder.")
    return module


def import_name(name: str, root: Path) -> ModuleType:
    """A module by its dotted name, from the project's folder or from those installed."""
    root = root.resolve()
    with _lock, _explaining(name, root), _importing_from(root):
        return importlib.import_module(name)


def is_offered(name: str) -> bool:
    """Whether a module that is merely found, in a folder or package, may be imported for its skills."""
    tooling = ("test", "tests", "conftest", "setup", "noxfile", "manage", "migrations", "alembic")
    return not (name.startswith(("_", ".", "test_")) or name.endswith("_test") or name in tooling)


def submodules(package: ModuleType) -> Iterator[ModuleType | LibraryError]:
    """The public modules below a package, or why each cannot be imported."""
    for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if not is_offered(found.name):
            continue
        name = f"{package.__name__}.{found.name}"
        folder = Path(next(iter(package.__path__))).parents[package.__name__.count(".")]
        try:
            with _lock, _explaining(name, folder), _importing_from(folder):
                module = importlib.import_module(name)
        except LibraryError as fault:
            yield fault
        else:
            yield module
            yield from submodules(module)


def _execute(path: Path) -> ModuleType:
    text = path.read_bytes()
    if path in _executed:
        earlier_text, module = _executed[path]
        if earlier_text == text:
            return module
    else:
        for name in (path.stem, "__main__"):
            if name in sys.modules and _file_of(sys.modules[name]) == path:
                return sys.modules[name]
    name = _free_name(path)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    with _importing_from(path.parent):
        sys.modules[name] = module
        try:
            # Not through the loader, whose bytecode cache misses an edit made within the same second.
            exec(compile(text, str(path), "exec", dont_inherit=True), vars(module))
        except BaseException:
            sys.modules.pop(name, None)
            raise
    _executed[path] = text, module
    return module


def _free_name(path: Path) -> str:
    name = path.stem.replace(".", "_")
    if name in sys.modules:
        owner = _file_of(sys.modules[name])
    else:
        spec = importlib.util.find_spec(name)
        owner = Path(spec.origin).resolve() if spec and spec.origin else path
    return name if owner == path else f"{name}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"


def _file_of(module: ModuleType) -> Path:
    return Path(getattr(module, "__file__", None) or "/").resolve()


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let imports find a folder's own modules, even if another project has loaded some of the same names."""
    hidden = {name: sys.modules.pop(name) for name in _shadowing(folder)}
    _folders.add(folder)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.modules.update(hidden)
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # For imports inside functions; last, so that it hides nothing.


def _shadowing(folder: Path) -> list[str]:
    """The loaded modules of other projects whose names this folder uses too."""
    others = _folders - {folder}
    taken = set()
    for name in {entry.stem for entry in folder.iterdir()} & sys.modules.keys() if others else ():
        module = sys.modules[name]
        places = getattr(module, "__path__", None) or [_file_of(module)]
        if Path(next(iter(places))).parent in others:
            taken.add(name)
    return [name for name in list(sys.modules) if name.partition(".")[0] in taken]


@contextmanager
def _explaining(name: str, folder: Path) -> Iterator[None]:
    """Turn a failed import into an error that gives the cause and the user's own line."""
    try:
        yield
    except (Exception, SystemExit) as cause:
        lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(cause.__traceback__)]
        reason = str(cause)
        if isinstance(cause, SyntaxError):
            lines.append((cause.filename or "", cause.lineno))
            reason = cause.msg
        own = [
            f" at {Path(file).relative_to(folder)}, line {line}"
            for file, line in lines
            if Path(file).is_relative_to(folder) and "site-packages" not in file and file != __file__
        ]
        fix = "Correct the code."
        if isinstance(cause, ModuleNotFoundError):
            fix = "Install it where skillweaver runs, or correct the name."
        elif isinstance(cause, SystemExit):
            fix = 'Put the script\'s own work under `if __name__ == "__main__":`.'
        place = own[-1] if own else ""
        raise LibraryError(
            f"Cannot import {name}{place}: {type(cause).__name__}: {reason.rstrip('.')}. {fix}"
        ) from cause
