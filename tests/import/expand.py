"""Prints each occurrence of a calendar, by recurring-ical-events: python3 expand.py FILE"""

import sys
from datetime import datetime, timezone
from pathlib import Path

import icalendar
import recurring_ical_events

calendar = icalendar.Calendar.from_ical(Path(sys.argv[1]).read_bytes())
span = (datetime(2040, 1, 1, tzinfo=timezone.utc), datetime(2041, 1, 1, tzinfo=timezone.utc))
for event in recurring_ical_events.of(calendar).between(*span):
    if event.get("STATUS") != "CANCELLED":
        times = (int(event[name].dt.timestamp()) for name in ("DTSTART", "DTEND"))
        print(event["SUMMARY"], *times)
