"""Response lengths beside the script that they replace: CPU time on 50 MB of text, and memory on ten copies."""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = ROOT.parent / "shared/reference/response_lengths.py"
INSTALLS = {"full install": Path(sys.executable).parent, "tokenizers 1.0": ROOT / ".venv-light/bin"}
OPTIONS = ["--tokenizer", "openai-community/gpt2", "--topic_field", "topic", "--num_workers", "2"]
TOPICS, SAMPLES, MEGABYTE, REPEATS = ("algebra", "geometry", "logic"), 4, 10**6, 3


def texts(size: int) -> Iterator[str]:
    """Code and prose from the installed packages. No line occurs twice, so no tokenizer's cache is flattered."""
    seen, noise, text, wanted = set(), random.Random(0), "", 800.0
    for path in sorted(Path(sysconfig.get_path("purelib")).rglob("*.py")):
        for line in path.read_text(errors="replace").splitlines():
            if (line := line.strip()) not in seen and len(line) < 200:
                seen.add(line)
                text += line + "\n"
            if len(text) >= wanted:
                yield text
                if (size := size - len(text.encode())) <= 0:
                    return
                text, wanted = "", noise.lognormvariate(6.5, 0.6)
    raise SystemExit("The installed packages hold too little text.")


def write_array(path: Path, responses: list[str], copies: int) -> None:
    with path.open("w") as file:
        for position in range(len(responses) * copies):
            prompt = position // SAMPLES
            row = {
                "id": prompt,
                "topic": TOPICS[prompt % len(TOPICS)],
                "response": responses[position % len(responses)],
            }
            file.write(("," if position else "[") + json.dumps(row))
        file.write("]")


def cost(command: list[object], folder: Path) -> tuple[float, float, list[str]]:
    """CPU seconds with all its workers, peak resident MB, and the figures that it printed."""
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, command
        output.seek(0)
        figures = sorted(re.findall(r"^(?:k=[1-9]|topic=).*?average=[\d.]+", output.read(), re.M))
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / MEGABYTE, figures


def generate(folder: Path) -> None:
    responses = list(texts(50 * MEGABYTE))
    write_array(folder / "50.json", responses, 1)
    write_array(folder / "500.json", responses, 10)
    print(f"Responses, 50 MB of text in {len(responses):,} responses and {len(TOPICS)} topics")


def main(folder: Path) -> None:
    # In another process, because a child's peak memory starts at its parent's.
    subprocess.run([sys.executable, __file__, folder], check=True)
    commands = {name: [programs / "traintender", "responses"] for name, programs in INSTALLS.items()}
    if SCRIPT.exists():
        commands = {"the script": [sys.executable, SCRIPT], **commands}
    costs = {name: [] for name in commands}
    for _ in range(REPEATS):
        for name, command in commands.items():
            costs[name].append(cost([*command, *OPTIONS, "--input_file", "50.json"], folder))
    seconds = {name: statistics.median(cpu for cpu, _, _ in runs) for name, runs in costs.items()}
    assert len({tuple(figures) for runs in costs.values() for _, _, figures in runs}) == 1
    for name, command in commands.items():
        line = f"  {name}: {seconds[name]:.2f} s of CPU"
        if name in INSTALLS:
            _, peak, _ = cost([*command, *OPTIONS, "--input_file", "500.json"], folder)
            line += f", {seconds['the script'] / seconds[name]:.1f} times less" if SCRIPT.exists() else ""
            line += f"; {peak:.0f} MB at most on 500 MB of text"
        print(line)


if __name__ == "__main__":
    if sys.argv[1:]:
        generate(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
