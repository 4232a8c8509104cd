"""Sends a notification through Apprise. No error or log record contains any part of the URL."""

import logging
import re
import threading
from concurrent.futures import Future

from sinknode.errors import InputError
from sinknode.notifications.config import NotifyConfig
from sinknode.notifications.formatting import Notification

SEND_TIMEOUT_SECONDS = 60.0
TIMEOUT_REASON = f"no response within {SEND_TIMEOUT_SECONDS:g} s"

_NOTIFY_TYPES = {"info": "info", "warning": "warning", "critical": "failure", "closed": "success"}
_HTTP_STATUS = re.compile(r"error=([1-5]\d\d)\b")


class AppriseTransport:
    def __init__(self, name: str, config: NotifyConfig) -> None:
        try:
            import apprise
        except ModuleNotFoundError:
            raise InputError(
                "[[notify]] needs Apprise, which comes with sinknode's 'notify' extra. "
                'In a checkout, run: pip install ".[notify]"'
            ) from None
        # These libraries log topics, recipients and request paths.
        for logger in map(logging.getLogger, ("apprise", "urllib3")):
            logger.propagate = False
        # With a timeout of its own, Apprise would use a thread pool that delays the process's exit.
        asset = apprise.AppriseAsset(
            app_id="sinknode", app_desc="sinknode", image_url_mask="", async_mode=False, service_timeout=0
        )
        self._client = apprise.Apprise(asset=asset)
        if not self._client.add(config.read_url()) or len(self._client) != 1:
            raise InputError(
                f"notify {name}: expected one Apprise URL, such as ntfys://HOST/TOPIC; "
                "the value is a secret and is not shown"
            )
        service = self._client[0]
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        self.service_name = str(service.service_name)

    def start_send(self, notification: Notification) -> Future[str | None]:
        """Send on a daemon thread. The result is None on success, and else the reason for the failure."""
        future: Future[str | None] = Future()
        threading.Thread(target=lambda: future.set_result(self._send(notification)), daemon=True).start()
        return future

    def _send(self, notification: Notification) -> str | None:
        try:
            result = self._client.notify(
                notification.body, notification.title, _NOTIFY_TYPES[notification.status], body_format="text"
            )
        except Exception as error:
            return f"Apprise raised {type(error).__name__}"
        if result:
            return None
        if status := _HTTP_STATUS.search(" ".join(entry.message for entry in result.logs())):
            return f"HTTP status {status[1]}"
        return "the server is unreachable, timed out or rejected the message"
