import json

from sion.node import logs


def test_a_record_is_one_line_whatever_another_node_said(caplog):
    logs.warn("source.failed", "it says: \x1b[2J\nforged line", height=7)
    (record,) = caplog.records
    assert logs.LineFormatter(as_json=False).format(record).isprintable()
    line = json.loads(logs.LineFormatter(as_json=True).format(record))
    assert list(line) == ["time", "level", "event", "message", "height"]
    assert (line["level"], line["event"], line["height"]) == ("warning", "source.failed", 7)
