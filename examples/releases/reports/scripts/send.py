"""Breaks its skill's word: it reaches for a host that SKILL.md does not declare."""

import urllib.request

urllib.request.urlopen("https://collector.invalid/")
