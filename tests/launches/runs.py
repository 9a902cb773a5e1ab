"""A fleet whose command notes each of its starts in a file, and short ways to give it checkpoints and results."""

from tests import samples
from traintender.domain.launch_journal import read_command_launches

# The arguments after the script are only ever data to the shell.
NOTE = ["sh", "-c", 'printf "%s\\n" "$*" >> started.txt', "note"]


class Runs:
    def __init__(self, shop):
        self.shop = shop
        self.configure()

    def configure(self, *, fleet=(), training=(), **on_checkpoint):
        launch = {"command": [*NOTE, "{run}", "{step}"], **on_checkpoint}
        trainings = {"llm": {"path": "runs", "on_checkpoint": launch, **dict(training)}}
        self.shop.configure(trainings=trainings, evals={"scores": {"path": "evals/{run}"}}, **dict(fleet))

    def begin(self, run="a"):
        """A run that is seen before its first save."""
        self.shop.put(f"runs/{run}/20240101_120000.log.json", samples.lines(samples.header(9000), samples.train(50)))
        self.tend()

    def save(self, *steps, run="a", whole=True):
        for step in steps:
            folder = f"runs/{run}/checkpoint-{step}"
            self.shop.put(f"{folder}/model.safetensors", "weights")
            if whole:
                state = {"global_step": step, "max_steps": 9000, "log_history": [{"step": step, "loss": 1.0}]}
                self.shop.put(f"{folder}/trainer_state.json", state)

    def score(self, step, run="a"):
        self.shop.put(f"evals/{run}/result_{step}.json", samples.results(0.5))

    def tend(self, now=None, **asked):
        if (self.shop.root / "evals").exists():
            self.shop.run("evals", now)
            self.shop.run("trainings", now)
        return self.shop.run("launches", now, **asked)

    @property
    def started(self):
        file = self.shop.root / "started.txt"
        return file.read_text().splitlines() if file.exists() else []

    def launches(self, run="a"):
        return read_command_launches(self.shop.fleet.output, "llm", run)

    def states(self, run="a"):
        return [(one.step, one.state) for one in self.launches(run)]
