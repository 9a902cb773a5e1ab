"""How Airflow drives traintender. Importing this package does not import Airflow."""

from traintender_airflow.provider import get_provider_info

__all__ = ["get_provider_info"]
