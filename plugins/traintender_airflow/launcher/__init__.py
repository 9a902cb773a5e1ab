"""Runs Airflow on one machine. It starts Airflow as other processes, and never imports it."""
