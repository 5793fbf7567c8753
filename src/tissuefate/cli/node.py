"""The command that runs the DICOM node."""

import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from ..node.settings import NodeSettings as Node
from .options import ScanSettings, from_options


def receive(
    output: Annotated[Path, Option("--output", "-o", help="The node's folder: results, images and the key.")],
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs --allow.")] = Node.host,
    port: Annotated[int, Option(help="0 takes any free port.")] = Node.port,
    title: Annotated[str, Option(help="The node's own AE title.")] = Node.title,
    allow: Annotated[list[str] | None, Option(help="A sender's AE title; may be repeated. No other gets in.")] = None,
    send_to: Annotated[str | None, Option(help="The archive for the results, as TITLE@HOST:PORT.")] = None,
    quiet: Annotated[float, Option(help="Seconds without an image before a study is analysed.")] = Node.quiet_s,
    keep_days: Annotated[float | None, Option(help="Delete received images after this long. By default never.")] = None,
    max_associations: Annotated[int, Option(help="Senders at once.")] = Node.max_associations,
    max_object_mb: Annotated[float, Option(help="The largest DICOM object.")] = Node.max_object_mb,
    max_study_gb: Annotated[float, Option(help="The largest study.")] = Node.max_study_gb,
    tls_cert: Annotated[Path | None, Option(help="The node's certificate. Turns on TLS in both directions.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key, unless that is in the same file.")] = None,
    tls_ca: Annotated[Path | None, Option(help="Who must have signed the certificate of every peer.")] = None,
    send_plain: Annotated[bool, Option("--send-plain", help="Send without TLS, though receiving with it.")] = False,
    *,
    settings: ScanSettings,
) -> None:
    """Be a DICOM node: analyse the perfusion scans that are sent here, and return the results."""
    from ..node.service import log, serve

    node = from_options(Node, locals() | {"allow": tuple(allow or ()), "quiet_s": quiet})
    # Only the node's own lines are shown: those of the DICOM libraries quote header values.
    log.addHandler(handler := logging.StreamHandler(sys.stdout))
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(output, node, settings)
