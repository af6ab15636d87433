"""Numbers and times as a page or a message says them."""

from datetime import date, datetime, timedelta


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def number(count: float) -> str:
    return f"{count:,.0f}"


def day(on: date) -> str:
    return f"{on.day} {on:%b %Y}"


def moment(at: datetime, now: datetime) -> str:
    """In the time zone of `now`."""
    local = at.astimezone(now.tzinfo)
    return f"{local.day} {local:%b}{'' if local.year == now.year else f' {local.year}'}, {local:%H:%M}"


def duration(span: timedelta) -> str:
    minutes, seconds = divmod(round(span.total_seconds()), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def size(count: int) -> str:
    unit = max(0, min(4, (len(str(count)) - 1) // 3))
    return f"{count / 1000**unit:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[unit]}".replace("1e+03", "1,000")
