"""Trusts the same certificate authorities as the rest of Baton."""

from __future__ import annotations

import os
import ssl
from contextlib import suppress

import httpx

_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
# A Python from conda or python.org does not read these by itself.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def trusted_authorities() -> ssl.SSLContext:
    """Those of httpx, the system's, and those that the usual variables name."""
    context = httpx.create_ssl_context(trust_env=False)
    # From 3.13 on, Python would refuse home-made authorities that the CLI and curl accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_default_certs()
    named = [os.environ.get(name, "") for name in _VARIABLES] + os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)
    for path in set(filter(os.path.exists, [*_SYSTEM_BUNDLES, *named])):
        with suppress(OSError):
            if os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
    return context


def tls_fault(error: BaseException | None) -> str | None:
    """Why no secure connection can be made, and the remedy. None if trying again may help."""
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    if isinstance(error, ssl.SSLCertVerificationError):
        is_unknown = any(word in error.verify_message for word in ("self", "issuer"))
        remedy = ". For a private authority, name its PEM file in SSL_CERT_FILE" if is_unknown else ""
        return error.verify_message.rstrip(".") + remedy
    if getattr(error, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "UNSUPPORTED_PROTOCOL"):
        return "it does not answer in TLS. Check that it serves TLS on that port"
    return None
