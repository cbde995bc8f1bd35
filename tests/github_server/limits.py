"""GitHub's rate limits for one user."""

import math
from collections import deque

POINTS_AN_HOUR = 5000
CONCURRENT_MAX = 100
WRITE_POINTS = 5
WRITES_APART_SECONDS = 0.9
"""A second, less what a real clock may lose between a client and the server."""


class Refusal(Exception):
    def __init__(self, status, message, headers=None, **fields):
        self.status = status
        self.headers = headers or {}
        self.body = {"message": message, "documentation_url": "", "status": str(status), **fields}


class Allowance:
    """A primary limit. Its hour starts with the first request after the last one's end."""

    def __init__(self, resource):
        self.resource = resource
        self.limit = POINTS_AN_HOUR
        self.used = 0
        self.reset = 0
        self.spent = 0
        """Over all hours."""

    def remaining(self, now):
        if now >= self.reset:
            self.used, self.reset = 0, int(now) + 3600
        return max(0, self.limit - self.used)

    def spend(self, points, now):
        self.remaining(now)
        self.used += points
        self.spent += points

    def state(self, now):
        left = self.remaining(now)
        return {"limit": self.limit, "remaining": left, "used": self.used, "reset": self.reset}

    def headers(self, now):
        state = self.state(now) | {"resource": self.resource}
        return {f"x-ratelimit-{name}": str(value) for name, value in state.items()}


class Window:
    """A secondary limit, over any stretch of `seconds`."""

    def __init__(self, name, limit, seconds):
        self.name, self.limit, self.seconds = name, limit, seconds
        self.times = deque()

    def wait_seconds(self, points, now):
        while self.times and self.times[0] <= now - self.seconds:
            self.times.popleft()
        excess = len(self.times) + points - self.limit
        return math.ceil(self.times[excess - 1] + self.seconds - now) if excess > 0 else 0


class Limits:
    """While they are not enforced, points are counted all the same and the hour's never run out."""

    def __init__(self, enforced, violations):
        self.enforced = enforced
        self.violations = violations
        self.rest = Allowance("core")
        self.graphql = Allowance("graphql")
        if not enforced:
            self.rest.limit = self.graphql.limit = 10**9
        self.points = Window("points a minute", 900, 60)
        self.creations = [Window("posts a minute", 80, 60), Window("posts an hour", 500, 3600)]
        self.under_way = 0
        self.last_write = -math.inf

    def admit(self, now, *, writes):
        """Counts a request against the secondary limits, or refuses it."""
        if not self.enforced:
            return
        if self.under_way > CONCURRENT_MAX:
            raise self._broken("concurrent requests", 403, {})
        costs = [(self.points, WRITE_POINTS if writes else 1)]
        costs += [(window, 1) for window in self.creations if writes]
        for window, points in costs:
            if wait := window.wait_seconds(points, now):
                raise self._broken(window.name, 403 if writes else 429, {"retry-after": str(wait)})
        for window, points in costs:
            window.times.extend([now] * points)
        if writes:
            if now - self.last_write < WRITES_APART_SECONDS:
                self.violations.append("writes a second apart")
            self.last_write = now

    def exhausted(self, allowance, points, now):
        if spent := allowance.remaining(now) < points:
            self.violations.append(f"{allowance.resource} points an hour")
        return spent

    def _broken(self, name, status, headers):
        self.violations.append(name)
        return Refusal(status, f"Over a secondary rate limit: {name}", headers)
