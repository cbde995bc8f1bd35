"""A node's log: each line has an event's name, a sentence for people, and fields for programs."""

import json
import logging
import sys
from datetime import UTC, datetime

_log = logging.getLogger("sion.node")


def note(event: str, message: str, level: int = logging.INFO, **fields: object) -> None:
    _log.log(level, "%s", message, extra={"event": event, "fields": fields})


def warn(event: str, message: str, **fields: object) -> None:
    note(event, message, logging.WARNING, **fields)


class LineFormatter(logging.Formatter):
    """One line a record, whatever another node put into its message."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": getattr(record, "event", record.name),
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(line | getattr(record, "fields", {}), default=str)
        return " ".join(text if text.isprintable() else ascii(text) for text in line.values())


def log_to_stderr(level: str, *, as_json: bool) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(LineFormatter(as_json=as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("sion").setLevel(level.upper())


def ignore_abandoned_handshakes() -> None:
    logging.getLogger("asyncio").addFilter(_is_no_abandoned_handshake)


def _is_no_abandoned_handshake(record: logging.LogRecord) -> bool:
    """uvloop logs an error if a peer resets a TLS connection just as its caller is cancelled."""
    is_reset = record.exc_info and isinstance(record.exc_info[1], ConnectionError)
    return not (is_reset and record.getMessage().startswith("Future exception was never retrieved"))
