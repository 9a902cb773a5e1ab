"""The addresses of the dashboard's pages, for messages. They can be worked out without Airflow."""

from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Links:
    """Makes links to pages inside Airflow's navigation. Each is None unless `base_url` names a host."""

    base_url: str | None = None  # of Airflow's UI

    def finding(self, finding_id: str) -> str | None:
        """The link to a finding, which is shown on top of its run's page, also once it has resolved."""
        return self.page(f"finding?id={finding_id}")

    def page(self, name: str) -> str | None:
        base = (self.base_url or "").rstrip("/")
        parts = urlsplit(base)
        return f"{base}/plugin/traintender{parts.path}/traintender/{name}" if parts.netloc else None
