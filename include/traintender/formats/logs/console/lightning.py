"""What Lightning prints of its end. Its steps are in its loggers' files."""

import re
from dataclasses import dataclass

from traintender.domain.runs import Plan
from traintender.formats.logs.console.dialect import ConsoleDialect
from traintender.formats.logs.console.launch import Recorder
from traintender.formats.logs.console.lines import Line

_REACHED = re.compile(r"`Trainer\.fit` stopped: `max_(epochs|steps)=(\d{1,15})` reached")
_BAR = re.compile(r"Epoch (\d{1,9}): +(?:\d+%)?\|[^|]*\| (\d{1,15})/")


@dataclass
class Lightning(ConsoleDialect):
    """Reads Lightning's closing and early-stopping lines, and its progress bar as a sign that it trains on."""

    name = "lightning"
    cues = (
        b"`Trainer.fit` stopped",
        b"Signaling Trainer to stop",
        b"was signaled to stop",
        b"GPU available",
        b"Epoch ",
    )
    # A log of a run that is alive makes no run, since the run's folder is its logger's.
    signatures = (rb"lightning/(?:pytorch/)?trainer/trainer\.py\S{0,12}, line \S{1,20}, in \S{0,8}fit\b",)

    reached: tuple[int, int] | None = None  # the bar's epoch and batch
    bar_line: int = 0

    def read(self, line: Line, recorder: Recorder) -> None:
        text = line.text
        if found := _BAR.match(text):
            reached = int(found[1]), int(found[2])
            if self.reached and reached > self.reached:
                recorder.bar_moved(0, self.bar_line)
                if reached[0] > self.reached[0]:
                    recorder.launch.has_ended = False
            self.reached, self.bar_line = reached, line.number
        elif found := _REACHED.search(text):
            recorder.plan(Plan(unit="epoch" if found[1] == "epochs" else "iter", length=int(found[2])))
            recorder.end()
        elif "Signaling Trainer to stop" in text:
            recorder.end()
        elif "was signaled to stop but" in text:
            recorder.launch.has_ended = False  # `min_epochs` keeps it going
        elif "GPU available: " in text and ", used: " in text and not recorder.launch.has_ended:
            recorder.begin()  # after its end, a further Trainer only tests or predicts
            self.reached = None
