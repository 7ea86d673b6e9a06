"""Feeds a config folder to ccwatch in random pieces and order."""

import shutil

from support import tables

from ccwatch import History


def contents(folder):
    files = sorted(path for path in (folder / "projects").rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def write(claude, name, data):
    (claude / name).parent.mkdir(parents=True, exist_ok=True)
    with (claude / name).open("ab") as file:
        file.write(data)


def clean_pass(files, claude, home):
    for folder in (claude, home):
        shutil.rmtree(folder, ignore_errors=True)
    for name, data in files.items():
        write(claude, name, data)
    History(home).ingest()
    return tables(home)


def in_pieces(files, claude, home, random, most_cuts=6, ingest_rate=0.7):
    """Cuts fall anywhere, in the middle of a line or a character too."""
    for folder in (claude, home):
        shutil.rmtree(folder, ignore_errors=True)
    pieces = {}
    for name, data in files.items():
        cuts = sorted(random.randint(0, len(data)) for _ in range(random.randint(0, most_cuts)))
        pieces[name] = [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]
    history = History(home)
    while pieces:
        name = random.choice(sorted(pieces))
        write(claude, name, pieces[name].pop(0))
        if not pieces[name]:
            del pieces[name]
        if random.random() < 0.1:
            (claude / name).touch()  # the same size at a new time: it is read again from the start
        if random.random() < ingest_rate:
            history.ingest()
    history.ingest()
    return tables(home)
