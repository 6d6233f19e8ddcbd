"""How soon a deleted secret is back while undrift is busy with bulk work."""

import time
from collections.abc import Callable

from .cloud import PACED, Cloud, share
from .fake.names import name_of
from .report import Figure, Row

FOLDER, VICTIMS = "other", 60
GIVE_UP_SECONDS, TARGET_SECONDS = 10, 5


def delete_while(cloud: Cloud, work: str, goes_on: Callable[[], bool], every: float = 2) -> Row:
    """Deletes one secret of FOLDER `every` so many seconds. They must have been enrolled."""
    intake, began, sent = cloud.undrift("intake"), time.perf_counter(), {}
    cloud.take()
    try:
        for name in (name_of(it, FOLDER) for it in range(VICTIMS)):
            [event] = cloud.delete([name])
            sent[name] = time.perf_counter()
            intake.invoke(event)
            time.sleep(every)
            if not goes_on():
                break
    finally:
        intake.stop()
    cloud.wait_until(lambda it: it["restored"] == len(sent), GIVE_UP_SECONDS)
    restored, now = cloud.tell("times", of="restored"), time.perf_counter()
    on = f"{PACED}; {share(cloud.take().cpu, now - began)}"
    if missing := len(sent) - len(restored):
        on += f"; {missing} not back when the wait ended, and counted until then"
    waits = Figure.of([restored.get(name, now) - at for name, at in sent.items()])
    title = f"A deletion during {work}, from its event until it is back, s"
    return Row(title, on, waits, TARGET_SECONDS, is_for_each=True)
