"""Finds a shell command's program and the kind of work it does. Nothing else is kept."""

import re

_MAX_SCANNED_CHARACTERS = 2000
# Quoted text, substitutions, escapes and comments: blanked first, so that nothing inside them is
# ever taken for a program. An unclosed one runs to the end.
_OPAQUE = re.compile(
    r"""'[^']*'?|"(?:[^"\\]+|\\.)*"?|`[^`]*`?|\$\([^()]*\)|\$\{[^{}]*\}|\\.|\#(?<!\S\#)[^\n]*""",
    re.DOTALL,
)
# Each alternative starts with a plain character, which lets a search skip ahead.
# Scanning stops at this syntax, because any word after it might be an argument.
_UNSURE = re.compile(
    r"""<<|\$\([^()]*?[("'`]|\$\{[^}]*?["']|`[^`]*?["']|\$'|\[\[|\(\(|=\(|<\(|>\(|case(?<!\wcase)\s"""
)
_SEPARATOR = re.compile(r";|\n|&(?<![<>]&)[&|]*|\|(?<![<>]\|)[&|]*")
_PROGRAM = re.compile(r"[A-Za-z][\w.+-]{0,31}", re.ASCII)

_KEYWORDS = frozenset({"do", "then", "else", "elif", "if", "while", "until", "!", "{", "("})
_NO_COMMAND = frozenset({"for", "select", "function", "done", "fi", "esac"})
_WRAPPERS = frozenset({"sudo", "env", "time", "timeout", "nohup", "nice", "exec", "command"})
_SET_UP = frozenset({"cd", "pushd", "popd", "export", "unset", "set", "source", "echo", "sleep"})
_RUNNERS = {
    **dict.fromkeys(["uv", "poetry", "pipenv", "pdm", "hatch", "pixi", "conda"], "run"),
    **dict.fromkeys(["bundle", "pnpm", "npm", "yarn"], "exec"),
    **dict.fromkeys(["python", "python3"], "-m"),
    **dict.fromkeys(["npx", "bunx", "uvx"], ""),
}

# In order of precedence: a line that builds and then tests is a test.
_BUCKETS = (
    "docker_pull",
    "docker_build",
    "checkpoint_dl",
    "dataset_dl",
    "benchmark_run",
    "test",
    "infra",
    "download",
    "bash",
)
_BUCKET_BY_PROGRAM = {
    program: bucket
    for bucket, programs in {
        "benchmark_run": "hyperfine asv wrk",
        "test": "pytest py.test unittest tox nox jest vitest mocha ava playwright cypress rspec "
        "phpunit pest ctest bats prove gotestsum",
        "infra": "make cmake ninja meson gcc g++ cc clang rustc javac tsc webpack apt apt-get "
        "dnf yum apk brew pacman",
        "download": "curl wget aria2c",
    }.items()
    for program in programs.split()
}
_TASK_RUNNERS = frozenset(
    (
        "make just task rake cargo go npm pnpm yarn bun deno mvn mvnw gradle gradlew dotnet mix "
        "swift zig sbt bazel stack cabal flutter dart composer rails pip pip3 uv poetry conda "
        "mamba gem bundle vite next"
    ).split()
)
_BUCKET_BY_TASK = {
    **dict.fromkeys(["bench", "benchmark"], "benchmark_run"),
    **dict.fromkeys(["test", "tests", "nextest", "spec", "verify"], "test"),
    **dict.fromkeys(
        ("install ci i add sync build compile package assemble restore deps.get").split(), "infra"
    ),
}
_WEIGHTS = re.compile(r"\.(?:safetensors|ckpt|gguf|pth?|onnx)\b")
_DATASET = re.compile(r"dataset|\.parquet\b")


#: Names that are safe to keep even where the text may not be a command at all.
KNOWN_PROGRAMS = frozenset({*_SET_UP, *_RUNNERS, *_BUCKET_BY_PROGRAM, *_TASK_RUNNERS}) | frozenset(
    (
        "sh bash zsh fish pwsh powershell node tsx ruby perl php git gh docker jq cat grep sed awk "
        "printf tee touch mkdir rm cp ls true false exit test prettier eslint biome ruff black mypy "
        "pyright gofmt rustfmt pre-commit osascript afplay paplay say notify-send "
        "terminal-notifier tmux claude ccwatch"
    ).split()
)


def classify(command: str) -> tuple[str, str]:
    """Return the first program that does more than set up (empty if unsure), and the bucket."""
    script = command[:_MAX_SCANNED_CHARACTERS].replace("\\\n", " ")
    if unsure := _UNSURE.search(script):
        script = script[: unsure.start()] + "\0"
    program = ""
    bucket = "bash"
    for segment in _SEPARATOR.split(_OPAQUE.sub("\0", script)):
        if "$(" in segment:
            break  # cut off by the limit
        words = _command_words(segment.split())
        if not words:
            continue
        if not program or (program in _SET_UP and words[0] not in _SET_UP):
            program = words[0]
        if found := _bucket(words, script):
            bucket = min(bucket, found, key=_BUCKETS.index)
    return program, bucket


def _command_words(words: list[str]) -> list[str]:
    """Return the program's basename and arguments, or nothing if no word looks like a program."""
    for index, word in enumerate(words):
        if "=" in word or word in _KEYWORDS or (index and word[0].isdigit()):
            continue
        if word in _WRAPPERS and words[index + 1 :] and words[index + 1][0] != "-":
            continue
        name = word.strip("()").rpartition("/")[2]
        if word[0] in "<>" or "://" in word or name in _NO_COMMAND or not _PROGRAM.fullmatch(name):
            break
        return [name, *words[index + 1 :]]
    return []


def _bucket(words: list[str], script: str) -> str | None:
    program = words[0]
    verb = _RUNNERS.get(program)
    if verb == "" or (verb and words[1:2] == [verb]):
        inner = [word for word in words[2 if verb else 1 :] if word[0] != "-"]
        return _bucket([inner[0].rpartition("/")[2], *inner[1:]], script) if inner else None
    arguments = words[1:5]
    if program in _TASK_RUNNERS:
        for argument in arguments:
            if bucket := _BUCKET_BY_TASK.get(argument.partition(":")[0].rstrip(")")):
                return bucket
    elif program in ("docker", "podman", "docker-compose"):
        if "pull" in arguments:
            return "docker_pull"
        return "docker_build" if "build" in arguments else None
    elif program in ("hf", "huggingface-cli", "kaggle", "ollama"):
        if "download" in arguments or "pull" in arguments:
            return "dataset_dl" if _DATASET.search(script) else "checkpoint_dl"
    elif program == "git":
        return "download" if arguments[:1] == ["clone"] else None
    bucket = _BUCKET_BY_PROGRAM.get(program)
    if bucket == "download" and _WEIGHTS.search(script):
        return "checkpoint_dl"
    return "dataset_dl" if bucket == "download" and _DATASET.search(script) else bucket
