"""Stand-ins for the search services. Each refuses what the real one refuses, and as it does."""

from aiohttp import web

KEY = "the-right-key"
PERIODS = ("day", "week", "month", "year")


class Service:
    def __init__(self):
        self.periods = []
        self.quota = 100
        self.too_fast = 0
        self.hits = [(f"https://hit.example/{n}", f"Q&A {n}", f"about\n{n}") for n in range(25)]

    def is_too_fast(self):
        self.too_fast -= 1
        return self.too_fast >= 0

    def results(self, count):
        keys = ("url", "title", "content")
        return [dict(zip(keys, hit, strict=True), score=0.5) for hit in self.hits[:count]]


class Brave(Service):
    async def handle(self, request):
        def error(status, code):
            details = {"status": status, "code": code, "detail": "Brave's own words"}
            return web.json_response({"type": "ErrorResponse", "error": details}, status=status)

        fields = request.query
        if (request.method, request.path) != ("GET", "/res/v1/web/search"):
            raise web.HTTPNotFound
        if request.headers.get("X-Subscription-Token") != KEY:
            return error(422, "SUBSCRIPTION_TOKEN_INVALID")
        periods = {None: None, "pd": "day", "pw": "week", "pm": "month", "py": "year"}
        count, words = int(fields.get("count", 20)), fields.get("q", "")
        fits = 0 < len(words) <= 400 and len(words.split()) <= 50 and 1 <= count <= 20
        accepts = request.headers.get("Accept") in ("application/json", "*/*")
        if not (fits and accepts and fields.get("freshness") in periods):
            return error(422, "VALIDATION")
        if not self.quota:
            return error(429, "QUOTA_LIMITED")
        if self.is_too_fast():
            return error(429, "RATE_LIMITED")
        self.periods.append(periods[fields.get("freshness")])
        form = "{}" if fields.get("text_decorations") == "false" else "<strong>{}</strong>"
        results = [
            {"url": url, "title": title.replace("&", "&amp;"), "description": form.format(text)}
            for url, title, text in self.hits[:count]
        ]
        found = {"web": {"type": "search", "results": results}} if results else {}
        response = web.json_response({"type": "search", "query": {"original": words}} | found)
        response.enable_compression()
        return response


class Tavily(Service):
    async def handle(self, request):
        def error(status):
            return web.json_response({"detail": {"error": "Tavily's own words"}}, status=status)

        if (request.method, request.path) != ("POST", "/search"):
            raise web.HTTPNotFound
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return error(401)
        fields = await request.json() if request.content_type == "application/json" else {}
        count, period = fields.get("max_results", 5), fields.get("time_range")
        fits = 0 < len(fields.get("query", "")) <= 400 and 0 <= count <= 20
        if not (fits and period in (None, *PERIODS)):
            return error(400)
        if not self.quota:
            return error(432)
        if self.is_too_fast():
            return error(429)
        self.periods.append(period)
        return web.json_response({"query": fields["query"], "results": self.results(count)})


class Searxng(Service):
    formats = ("html", "json")
    unresponsive = ()

    async def handle(self, request):
        fields = request.query
        if request.path != "/search":
            raise web.HTTPNotFound
        if self.is_too_fast():
            raise web.HTTPTooManyRequests
        if fields.get("format", "html") not in self.formats:
            raise web.HTTPForbidden
        if fields.get("format") != "json":
            return web.Response(text="<html>", content_type="text/html")
        if not fields.get("q") or fields.get("time_range") not in (None, *PERIODS):
            return web.json_response({"error": "Invalid value"}, status=400)
        self.periods.append(fields.get("time_range"))
        return web.json_response(
            {"results": self.results(None), "unresponsive_engines": self.unresponsive}
        )
