"""Plans five weeks of sample sessions on three projects.

Among the ordinary work are a reviewer that got slower, an expensive session yesterday, and a
usage-limit window that is still open.
"""

from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from random import Random

from ccwatch.demo import catalog
from ccwatch.demo.allowance import Allowance
from ccwatch.demo.session import Session, Task

_DAYS = 35
_REVIEWER_CHANGED_DAYS_AGO = 12
_TODAY_STARTED_AGO = timedelta(minutes=100)
# Long enough for the last limit window to close before today's session starts.
_EARLIER_WORK_ENDED_AGO = timedelta(hours=7)


def write_history(projects: Path, now: datetime, seed: int = 0) -> Allowance:
    """Write the sample transcripts into `projects`, ending at `now`. Return the plan's use."""
    now = now.replace(microsecond=0)
    allowance, tickets = Allowance(), count(101 + 200 * seed)
    backlog = {
        project.path: [(task, feature) for task in catalog.TASKS for feature in project.features]
        for project in catalog.PROJECTS
    }
    free_at = now - timedelta(days=_DAYS + 1)
    for days_ago in range(_DAYS, -1, -1):
        random = Random(f"{seed} {days_ago}")
        until = now - _EARLIER_WORK_ENDED_AGO if days_ago else now
        for number, start in enumerate(_starts(random, now, days_ago)):
            project = random.choices(catalog.PROJECTS, weights=[5, 3, 2])[0]
            left = backlog[project.path]
            title, feature = left.pop(random.randrange(len(left)))
            prompts = random.randint(2, 6) if days_ago else 9
            is_large = days_ago == 1 and number == 0
            if is_large:
                project, title, feature = catalog.PROJECTS[0], catalog.LARGE_TASK, "the new ORM"
                prompts = 14
            slug = feature.removeprefix("the ").lower().replace(" ", "-")
            branch = f"{project.ticket_prefix}-{next(tickets)}-{slug}"
            has_new_reviewer = days_ago < _REVIEWER_CHANGED_DAYS_AGO
            task = Task(
                project, title.format(feature), feature, branch, prompts, is_large, has_new_reviewer
            )
            start = max(start, free_at)
            if start < until:
                session = Session(task, Random(random.random()), allowance, start, until)
                free_at = min(session.write(projects) + timedelta(minutes=5), until)
    return allowance


def _starts(random: Random, now: datetime, days_ago: int) -> list[datetime]:
    if not days_ago:
        return [now - _TODAY_STARTED_AGO]
    midnight = (now - timedelta(days=days_ago)).replace(hour=0, minute=0, second=0)
    if days_ago == 1:
        return [midnight + timedelta(hours=hours) for hours in (9.1, 16.5)]
    sessions = random.randint(2, 4) if midnight.weekday() < 5 else random.randint(0, 1)
    return sorted(midnight + timedelta(hours=random.uniform(9, 16)) for _ in range(sessions))
