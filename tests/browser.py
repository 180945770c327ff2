"""Use the console as people and programs do: in Debian's Chromium, and over plain HTTP."""

import http.client
import json
import re
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

from tests.peers import LOOPBACK, tool

CHROMIUM_OPTIONS = [
    "--no-sandbox",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE {LOOPBACK}",
]


@contextmanager
def browsing(node, width=1280, height=900):
    """Yield a page on a node's console. A breach of the content policy fails the block."""
    from playwright.sync_api import sync_playwright

    chromium, breaches = tool("chromium"), []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_OPTIONS) as browser,
    ):
        url = f"http://{LOOPBACK}:{node.console_port}"
        page = browser.new_page(base_url=url, viewport={"width": width, "height": height})
        page.set_default_timeout(60_000)
        page.on("console", lambda said: "Policy" in said.text and breaches.append(said.text))
        yield page
    assert not breaches


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode("utf-8-sig")

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    """Keeps a cookie and a token, and follows no redirect. `tls` is an `ssl.SSLContext`."""

    def __init__(self, port, tls=None):
        self.port, self.tls, self.headers = port, tls, {}

    def request(self, method, path, body=None, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        if self.tls:
            connection = http.client.HTTPSConnection(LOOPBACK, self.port, context=self.tls)
        else:
            connection = http.client.HTTPConnection(LOOPBACK, self.port)
        with closing(connection):
            connection.request(method, path, body, self.headers | named)
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read())
        if cookie := answer.headers["Set-Cookie"]:
            self.headers["Cookie"] = cookie.partition(";")[0]
        return answer

    def get(self, path, **headers):
        return self.request("GET", path, **headers)

    def post(self, path, document, **headers):
        """Call the API."""
        headers = {"Content_Type": "application/json"} | headers
        return self.request("POST", path, json.dumps(document), **headers)

    def submit(self, path, fields, **headers):
        """Post a form, with the token that the console gives this client."""
        token = re.search(r'name="csrf" value="(\w+)"', self.get("/login").text)[1]
        body = urlencode({"csrf": token} | fields, doseq=True)
        kind = "application/x-www-form-urlencoded"
        return self.request("POST", path, body, Content_Type=kind, **headers)

    def number_of(self, patient_id):
        """Return the number by which addresses name a patient."""
        found = self.post("/api/search", {"text": patient_id}).json["courses"]
        return next(each["number"] for each in found if each["patient"]["id"] == patient_id)
