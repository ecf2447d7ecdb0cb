"""Local time in the zone that `TZ` names. In WASI's libc it is always UTC."""

import calendar
import contextlib
import datetime as datetime_module
import gc
import os
import re
import sys
import time
import zoneinfo
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import Any

from ..patching import set_attributes, wrap_function

_zone: tzinfo = UTC
_datetime_methods = dict(vars(datetime))
_SECONDS_PER_YEAR = 31_557_600


def _call_original(name: str, instance: Any, *args: Any) -> Any:
    return _datetime_methods[name](instance, *args)


def _get_local_datetime(seconds: float | None) -> datetime:
    local_datetime: datetime = _call_original(
        "fromtimestamp", datetime, time.time() if seconds is None else seconds, _zone
    )
    return local_datetime


def _get_local_time(seconds: float | None = None) -> time.struct_time:
    local = _get_local_datetime(seconds)
    offset = local.utcoffset() or timedelta()
    return time.struct_time((*local.timetuple(), local.tzname(), int(offset.total_seconds())))


def _make_timestamp(fields: Any) -> float:
    # timegm normalizes a day, hour, minute or second that is out of range, as mktime does.
    wall_time = datetime.fromtimestamp(calendar.timegm(fields), UTC)
    return wall_time.replace(tzinfo=_zone).timestamp()


def _format_time(original: Callable[..., str], template: str, fields: Any = None) -> str:
    fields = _get_local_time() if fields is None else fields
    if getattr(fields, "tm_zone", None) is not None:
        offset = datetime_module.time(tzinfo=timezone(timedelta(seconds=fields.tm_gmtoff))).isoformat()[8:14]
        replacements = {"%z": offset.replace(":", ""), "%Z": fields.tm_zone}
        template = re.sub("%.", lambda match: replacements.get(match[0], match[0]), template)
    return original(template, fields)


def _get_now(cls: type[datetime], tz: tzinfo | None = None) -> Any:
    now = _call_original("now", cls, tz or _zone)
    return now if tz else now.replace(tzinfo=None)


def _convert_timestamp(cls: type[datetime], timestamp: float, tz: tzinfo | None = None) -> Any:
    converted = _call_original("fromtimestamp", cls, timestamp, tz or _zone)
    return converted if tz else converted.replace(tzinfo=None)


def _convert_timestamp_to_date(cls: type[date], timestamp: float) -> date:
    return cls(*_get_local_datetime(timestamp).timetuple()[:3])


def _attach_zone(value: datetime) -> datetime:
    return value.replace(tzinfo=_zone) if value.utcoffset() is None else value


def _convert_zone(self: datetime, tz: tzinfo | None = None) -> Any:
    converted = _call_original("astimezone", _attach_zone(self), tz or _zone)
    return converted if tz else converted.replace(tzinfo=timezone(converted.utcoffset(), converted.tzname()), fold=0)


def _set_builtin_methods(builtin_type: type, **methods: object) -> None:
    """`setattr` refuses builtin types, and a subclass would not be the type that extension modules create."""
    gc.get_referents(vars(builtin_type))[0].update(methods)
    sys._clear_internal_caches()


def apply_time_zone() -> None:
    """Implements `time.tzset`. An unknown `TZ` means UTC, as in other C libraries."""
    global _zone
    _zone = UTC
    name = os.environ.get("TZ", "").removeprefix(":")
    if name not in ("", "UTC", "Etc/UTC"):
        with contextlib.suppress(zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            _zone = zoneinfo.ZoneInfo(name)
        _set_builtin_methods(
            datetime,
            now=classmethod(_get_now),
            fromtimestamp=classmethod(_convert_timestamp),
            timestamp=lambda self: _call_original("timestamp", _attach_zone(self)),
            astimezone=_convert_zone,
        )
        _set_builtin_methods(
            date,
            fromtimestamp=classmethod(_convert_timestamp_to_date),
            today=classmethod(lambda cls: cls.fromtimestamp(time.time())),
        )
    january = time.time() // _SECONDS_PER_YEAR * _SECONDS_PER_YEAR
    seasons = (_get_local_time(january), _get_local_time(january + _SECONDS_PER_YEAR / 2))
    standard, summer = sorted(seasons, key=lambda fields: fields.tm_gmtoff)
    set_attributes(time, timezone=-standard.tm_gmtoff, altzone=-summer.tm_gmtoff)
    set_attributes(
        time, daylight=int(standard.tm_gmtoff != summer.tm_gmtoff), tzname=(standard.tm_zone, summer.tm_zone)
    )


def install_local_time() -> None:
    # `logging.Formatter` keeps `localtime` as a class attribute, where a function would bind `self`.
    set_attributes(time, localtime=staticmethod(_get_local_time), mktime=_make_timestamp, tzset=apply_time_zone)
    wrap_function(time, "strftime", _format_time)
    wrap_function(time, "asctime", lambda original, fields=None: original(fields or _get_local_time()))
    set_attributes(time, ctime=lambda seconds=None: time.asctime(_get_local_time(seconds)))
