"""Hears how each cycle went, and feeds the log, the metrics and the health check."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence

from dbimport.importing.report import ImportReport
from dbimport.logdirs.location import ROOT, UNLISTABLE

logger = logging.getLogger(__name__)

TOTALS = ("points", "events", "bytes", "problem_count", "requests", "bytes_fetched", "op_values", "seconds")
"""The fields of a report that add up."""
_SUMMARY_SECONDS = 60.0
_HEALTH_MARGIN_SECONDS = 60.0


class Observer:
    """Any thread may read it."""

    def __init__(self, interval: float | None, clock: Callable[[], float] = time.time) -> None:
        """With no interval, nothing is being imported, and being up is being healthy."""
        self.totals: Counter[str] = Counter()
        self.last_report: ImportReport | None = None
        self.last_success: float | None = None
        self.findings: Counter[str] | None = None  # by kind, once the runs have been checked
        self._failure: str | None = "no cycle has finished yet" if interval else None
        self._logged_failures: set[str] = set()
        self._healthy_seconds = 3 * (interval or 0) + _HEALTH_MARGIN_SECONDS  # after a success
        self._clock = clock
        self._summarized_at: float | None = None
        self._summarized_points = 0

    def succeeded(self, report: ImportReport, vanished: Sequence[str] = ()) -> None:
        """`vanished` names the log directories that were there once, and are not now."""
        self.totals.update({name: getattr(report, name) for name in TOTALS})
        self.last_report = report
        if self._logged_failures:
            logger.info("Recovered; importing again.")
            self._logged_failures.clear()
        # The importer has logged these. One bad file is no reason to restart a daemon, but a whole source may be.
        unlisted = [error for error in report.errors if error.run == ROOT and error.kind == UNLISTABLE]
        causes = [*map(str, unlisted), *(f"{label} is gone; check its mount" for label in vanished)]
        self._failure = causes[0] if causes else None
        self.totals["failed_cycles" if self._failure else "cycles"] += 1
        if not self._failure:
            self.last_success = self._clock()
        self._summarize(report)

    def failed(self, cause: str) -> None:
        self.totals["failed_cycles"] += 1
        self._failure = cause
        if cause not in self._logged_failures:
            self._logged_failures.add(cause)
            logger.error("%s. Nothing is lost, and the import goes on by itself once it can.", cause.rstrip("."))

    def complaint(self) -> str | None:
        """Why the importer is not healthy, or None if it is."""
        if self._failure or self.last_success is None:
            return self._failure
        age = self._clock() - self.last_success
        return f"the last cycle finished {age:.0f} s ago" if age > self._healthy_seconds else None

    def _summarize(self, report: ImportReport) -> None:
        now = self._clock()
        points = self.totals["points"] - self._summarized_points
        if not self._is_summary_due(report, points, now):
            return
        state = f"{report.bytes_behind:,} bytes behind" if report.bytes_behind else "up to date"
        fields = {"points": points, "runs": report.runs, "bytes_behind": report.bytes_behind}
        logger.info(
            "Imported %s points; %s runs, %s.", f"{points:,}", f"{report.runs:,}", state, extra={"fields": fields}
        )
        self._summarized_at = now
        self._summarized_points = self.totals["points"]

    def _is_summary_due(self, report: ImportReport, new_points: int, now: float) -> bool:
        """There is a line on first catching up, one for the first points, and then one a minute while points arrive."""
        if self._summarized_at is None:
            return not report.bytes_behind or self.totals["seconds"] >= _SUMMARY_SECONDS
        if not new_points:
            return False
        return not self._summarized_points or abs(now - self._summarized_at) >= _SUMMARY_SECONDS
