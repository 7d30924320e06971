"""AWS Signature Version 4, with the tests' keys."""

import hashlib
import hmac
import time
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from launch import PASSWORD, USER


def signed(method: str, url: str, body: bytes, service: str) -> dict[str, str]:
    """The headers that authenticate a request."""
    target, digest = urlsplit(url), hashlib.sha256(body).hexdigest()
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {"host": target.netloc, "x-amz-content-sha256": digest, "x-amz-date": now}
    names, lines = ";".join(headers), "".join(f"{name}:{value}\n" for name, value in headers.items())
    query = urlencode(sorted(parse_qsl(target.query, keep_blank_values=True)), quote_via=quote)
    request = "\n".join([method, quote(unquote(target.path)), query, lines, names, digest])
    scope = f"{now[:8]}/us-east-1/{service}/aws4_request"
    text = "\n".join(["AWS4-HMAC-SHA256", now, scope, hashlib.sha256(request.encode()).hexdigest()])
    key = f"AWS4{PASSWORD}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    credential = f"Credential={USER}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {credential}"}
