"""Who starts a job: pg_cron, or a line in a crontab."""

import re
import shlex
import sys
from datetime import datetime
from pathlib import Path

from cronsim import CronSim, CronSimError

from stardt import log, names
from stardt.engines.base import Engine
from stardt.engines.installing import address_without_secrets
from stardt.errors import InputError
from stardt.registry import routines

SCHEDULERS = ("pg_cron", "cron")


def checked_schedule(schedule: str) -> str:
    parts = schedule.split()
    advice = 'it takes a minute, hour, day, month and weekday, as in "0 3 * * *"'
    try:
        CronSim(" ".join(parts), datetime.now())
    except CronSimError as error:
        raise InputError(f'--schedule "{schedule}": {str(error).lower()}; {advice}') from error
    # cronsim also reads seconds, nth weekdays, steps with no range and last days. cron does not.
    unread = re.search(r"#|(^|[\s,])\w+/", schedule)
    if len(parts) != 5 or unread or "L" in (parts[2] + parts[4]).upper():
        raise InputError(f'--schedule "{schedule}" is not what cron reads; {advice}')
    return " ".join(parts)


def choose_scheduler(engine: Engine, wanted: str | None, obstacle: str | None) -> str:
    if wanted is not None and names.find(wanted, SCHEDULERS, "--scheduler") == "cron":
        return "cron"
    if lack := routines.call(engine, "_without_pg_cron"):
        if wanted:
            raise InputError(lack)
        log.remark(f"Nothing is scheduled yet, since {lack}.")
        return "cron"
    if obstacle:
        raise InputError(
            f"pg_cron cannot run this job, since {obstacle}; "
            "give --scheduler cron for a crontab line that can"
        )
    return "pg_cron"


def crontab_line(source: object, name: str, schedule: str) -> str:
    script = Path(sys.executable).with_name("stardt")  # cron's PATH is short
    program = [str(script)] if script.exists() else [sys.executable, "-m", "stardt"]
    words = [*program, "job", "run", address_without_secrets(source), name]
    return f"{schedule} " + shlex.join(words).replace("%", r"\%")  # cron reads % as a line break
