"""One set of trusted certificates, for FFmpeg's connections and for Python's."""

import os
import socket
import ssl

# The GnuTLS in PyAV's Linux wheel looks only where Red Hat keeps them, so it has to be told.
_CA_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Arch, Alpine
    "/etc/pki/tls/cert.pem",  # Red Hat
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",  # macOS
)


def _ca_file() -> str | None:
    """Python's choice comes first, since it follows SSL_CERT_FILE."""
    return ssl.get_default_verify_paths().cafile or next(filter(os.path.isfile, _CA_BUNDLES), None)


def ffmpeg_options(verify: bool) -> dict[str, str]:
    ca_file = _ca_file()
    return {"tls_verify": str(int(verify))} | ({"ca_file": ca_file} if ca_file else {})


def context(verify: bool) -> ssl.SSLContext:
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        made.check_hostname, made.verify_mode = False, ssl.CERT_NONE
    elif ca_file := _ca_file():
        made.load_verify_locations(ca_file)
    return made


def explain(error: ssl.SSLCertVerificationError) -> str:
    reason = error.verify_message.rstrip(".")
    return f"its TLS certificate is not trusted: {reason}; --insecure skips this check"


def certificate_fault(host: str, port: int, timeout: float) -> str | None:
    """FFmpeg reports a bad certificate as a mere I/O error. A handshake of our own says more."""
    try:
        with socket.create_connection((host, port), timeout) as connection:
            context(True).wrap_socket(connection, server_hostname=host).close()
    except ssl.SSLCertVerificationError as error:
        return explain(error)
    except OSError:  # the fault is another, which FFmpeg has named
        pass
    return None
